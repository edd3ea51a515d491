"""Memory tasks: lists, models trained on them, and what the models recall."""


rule dataset:
    """Training lists and unseen test lists for one task."""
    input:
        nouns=users_file("nouns"),
        plugins=plugins,
    output:
        dataset=directory("results/runs/dataset/{dataset}"),
    log:
        "results/logs/dataset/{dataset}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} dataset.py <<< {params.order:q} > {log:q} 2>&1"


rule train:
    """A model trained from scratch or from pretrained weights, with its loss curve."""
    input:
        dataset=made_by("dataset"),
        pretrained=made_by("weights"),
        plugins=plugins,
    output:
        checkpoint=directory("results/runs/train/{train}"),
    log:
        "results/logs/train/{train}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} train.py <<< {params.order:q} > {log:q} 2>&1"


rule evaluate:
    """A model's recall of the test lists, as events."""
    input:
        dataset=made_by("dataset"),
        checkpoint=made_by("train"),
        plugins=plugins,
    output:
        recalls=directory("results/runs/evaluate/{evaluate}"),
    log:
        "results/logs/evaluate/{evaluate}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} evaluate.py <<< {params.order:q} > {log:q} 2>&1"


rule emergence:
    """Recall, sinks and layer profiles of each snapshot of a run."""
    input:
        dataset=made_by("dataset"),
        checkpoint=made_by("train"),
        plugins=plugins,
    output:
        snapshots=directory("results/runs/emergence/{emergence}"),
    log:
        "results/logs/emergence/{emergence}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} emergence.py <<< {params.order:q} > {log:q} 2>&1"
