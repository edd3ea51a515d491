"""Adapters that are trained on retrieval under a demand."""


rule untuned:
    """A pretrained model's tests, which all its adapters are compared with."""
    input:
        model=made_by("weights"),
        texts=made_by("text"),
        questions=users_file("data"),
        distractors=users_file("distractors"),
        template=users_file("template"),
    output:
        answers=directory("results/runs/untuned/{untuned}"),
    log:
        "results/logs/untuned/{untuned}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} untuned.py <<< {params.order:q} > {log:q} 2>&1"


rule tune:
    """An adapter, and the same tests with it."""
    input:
        model=made_by("weights"),
        texts=made_by("text"),
        questions=users_file("data"),
        distractors=users_file("distractors"),
        template=users_file("template"),
    output:
        adapter=directory("results/runs/tune/{tune}"),
    log:
        "results/logs/tune/{tune}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} tune.py <<< {params.order:q} > {log:q} 2>&1"
