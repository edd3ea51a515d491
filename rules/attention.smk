"""Attention sinks: measuring them, choosing the heads, and recall without them."""


rule sinks:
    """The attention that each head gives the first token."""
    input:
        dataset=made_by("dataset"),
        checkpoint=made_by("train"),
        plugins=plugins,
    output:
        alphas=directory("results/runs/sinks/{sinks}"),
    log:
        "results/logs/sinks/{sinks}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} sinks.py <<< {params.order:q} > {log:q} 2>&1"


rule mask:
    """The heads that count as sinks at a threshold."""
    input:
        alphas=made_by("sinks"),
    output:
        mask=directory("results/runs/mask/{mask}"),
    log:
        "results/logs/mask/{mask}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} mask.py <<< {params.order:q} > {log:q} 2>&1"


rule ablate:
    """Recall of the same trials, intact and under each ablation."""
    input:
        dataset=made_by("dataset"),
        checkpoint=made_by("train"),
        mask=made_by("mask"),
        plugins=plugins,
    output:
        recalls=directory("results/runs/ablate/{ablate}"),
    log:
        "results/logs/ablate/{ablate}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} ablate.py <<< {params.order:q} > {log:q} 2>&1"
