"""Layer profiles: texts, pretrained models and conductance."""


rule weights:
    """A pretrained model: downloaded, copied from a folder, or a toy made here."""
    localrule: True
    input:
        folder=users_file("folder"),
        original=made_by("weights"),
    output:
        model=directory("results/runs/weights/{weights}"),
    log:
        "results/logs/weights/{weights}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} weights.py <<< {params.order:q} > {log:q} 2>&1"


rule text:
    """A text's words, from a file or a public source, in order or scrambled."""
    localrule: True
    input:
        file=users_file("path"),
        unscrambled=made_by("text"),
    output:
        words=directory("results/runs/text/{text}"),
    log:
        "results/logs/text/{text}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} text.py <<< {params.order:q} > {log:q} 2>&1"


rule tagger:
    """spaCy's English model, fetched into the user's cache."""
    localrule: True
    output:
        tagger=directory("results/runs/tagger/{tagger}"),
    log:
        "results/logs/tagger/{tagger}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} tagger.py <<< {params.order:q} > {log:q} 2>&1"


rule tags:
    """The part of speech of each word of a text."""
    input:
        text=made_by("text"),
        tagger=made_by("tagger"),
    output:
        tags=directory("results/runs/tags/{tags}"),
    log:
        "results/logs/tags/{tags}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} tags.py <<< {params.order:q} > {log:q} 2>&1"


rule conductance:
    """Each layer's conductance in the windows of one text, for one model."""
    input:
        model=made_by("weights"),
        text=made_by("text"),
    output:
        scores=directory("results/runs/conductance/{conductance}"),
    log:
        "results/logs/conductance/{conductance}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} conductance.py <<< {params.order:q} > {log:q} 2>&1"


rule patching:
    """The effect of each word's activations at each layer: a second opinion without an integral."""
    input:
        model=made_by("weights"),
        text=made_by("text"),
    output:
        effects=directory("results/runs/patching/{patching}"),
    log:
        "results/logs/patching/{patching}.log",
    params:
        **JOB,
    threads: threads
    resources:
        **RESOURCES,
    conda:
        ENVIRONMENT
    shell:
        "{params.launch} patching.py <<< {params.order:q} > {log:q} 2>&1"
