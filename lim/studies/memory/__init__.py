"""The memory-demand study: trained runs in; curves, statistics and verdicts out."""
