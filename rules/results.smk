"""What a preset shows: tables, figures, the rule graph and the report."""

FOR_PAPER = PLAN.config.figures.style == "paper"


rule table:
    """Curves, statistics or verdicts, derived from stored runs."""
    input:
        checkpoints=made_by("train"),
        recalls=made_by("evaluate", "ablate"),
        alphas=made_by("sinks"),
        masks=made_by("mask"),
        snapshots=made_by("emergence"),
        scores=made_by("conductance"),
        effects=made_by("patching"),
        tags=made_by("tags"),
        traces=made_by("trace"),
        adapters=made_by("untuned", "tune"),
        tables=made_by("table"),
    output:
        parquet=f"{PRESET}/tables/{{table}}.parquet",
        csv=f"{PRESET}/tables/{{table}}.csv",
        latex=[f"{PRESET}/tables/{{table}}.tex"] * FOR_PAPER,
    log:
        f"{PRESET}/logs/table/{{table}}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} table.py <<< {params.order:q} > {log:q} 2>&1"


rule figure:
    """A figure, and the values that it plots."""
    localrule: True
    input:
        tables=made_by("table"),
        plugins=plugins,
    output:
        png=report(
            f"{PRESET}/figures/{{figure}}.png",
            caption="../workflow/report/figure.rst",
            category="Figures",
            labels={"figure": "{figure}"},
        ),
        pdf=f"{PRESET}/figures/{{figure}}.pdf",
        csv=f"{PRESET}/figures/{{figure}}.csv",
        caption=[f"{PRESET}/figures/{{figure}}.tex"] * FOR_PAPER,
    log:
        f"{PRESET}/logs/figure/{{figure}}.log",
    params:
        **JOB,
        caption=JOBS.caption,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} figure.py <<< {params.order:q} > {log:q} 2>&1"


rule diagram:
    """The graph of the preset's rules."""
    localrule: True
    output:
        graph=f"{PRESET}/{{diagram,graph}}.svg",
    log:
        f"{PRESET}/logs/diagram/{{diagram}}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} diagram.py <<< {params.order:q} > {log:q} 2>&1"


rule page:
    """The preset's verdicts, figures and provenance on one page."""
    localrule: True
    input:
        figures=made_by("figure"),
        claims=made_by("table"),
        graph=made_by("diagram"),
    output:
        page=report(
            f"{PRESET}/{{page,report}}.html",
            caption="../workflow/report/claims.rst",
            category="Verdicts",
            labels={"page": "verdicts, figures and provenance"},
        ),
    log:
        f"{PRESET}/logs/page/{{page}}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} page.py <<< {params.order:q} > {log:q} 2>&1"
