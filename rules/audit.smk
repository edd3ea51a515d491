"""Audits of pretrained models. Their layer profiles come from the rule `conductance`."""

FURTHER = [f"audit_{name}" for name in PLAN.config.audit.instruments]


rule audit_sinks:
    """A pretrained model's attention sinks."""
    input:
        model=made_by("weights"),
        texts=made_by("text"),
    output:
        alphas=directory("results/runs/audit_sinks/{audit_sinks}"),
    log:
        "results/logs/audit_sinks/{audit_sinks}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} instrument.py <<< {params.order:q} > {log:q} 2>&1"


rule audit_retrieval:
    """Answers by position, plainly and under each remedy."""
    input:
        model=made_by("weights"),
        alphas=made_by("audit_sinks"),
        questions=users_file("data"),
        distractors=users_file("distractors"),
        template=users_file("template"),
        scores=users_file("scores"),
    output:
        answers=directory("results/runs/audit_retrieval/{audit_retrieval}"),
    log:
        "results/logs/audit_retrieval/{audit_retrieval}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} instrument.py <<< {params.order:q} > {log:q} 2>&1"


rule audit_recall:
    """The memory tasks as prompts."""
    input:
        model=made_by("weights"),
    output:
        replies=directory("results/runs/audit_recall/{audit_recall}"),
    log:
        "results/logs/audit_recall/{audit_recall}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} instrument.py <<< {params.order:q} > {log:q} 2>&1"


rule trace:
    """Where in depth the answer travels."""
    input:
        model=made_by("weights", "tune"),
        questions=users_file("data"),
        distractors=users_file("distractors"),
        template=users_file("template"),
        scores=users_file("scores"),
    output:
        traces=directory("results/runs/trace/{trace}"),
    log:
        "results/logs/trace/{trace}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} instrument.py <<< {params.order:q} > {log:q} 2>&1"


for further in FURTHER:

    rule:
        """An instrument that `audit.instruments` names."""
        name:
            further
        input:
            model=made_by("weights"),
            texts=made_by("text"),
        output:
            results=directory(f"results/runs/{further}/{{{further}}}"),
        log:
            f"results/logs/{further}/{{{further}}}.log",
        params:
            **JOB,
        threads: threads
        resources:
            **RESOURCES,
        conda:
            ENVIRONMENT
        shell:
            "{params.launch} instrument.py <<< {params.order:q} > {log:q} 2>&1"


rule audit:
    """The audited models side by side on one page."""
    input:
        alphas=made_by("audit_sinks"),
        answers=made_by("audit_retrieval"),
        replies=made_by("audit_recall"),
        scores=made_by("conductance"),
        traces=made_by("trace"),
        further=made_by(*FURTHER),
    output:
        page=f"{PRESET}/audit/{{audit,report}}.html",
    log:
        f"{PRESET}/logs/audit/{{audit}}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} audit.py <<< {params.order:q} > {log:q} 2>&1"
