"""Starting jobs, and the bridge to Snakemake."""
