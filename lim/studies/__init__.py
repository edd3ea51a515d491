"""Each study's tables, claims and figures, from stored runs. `lim.plan` says which runs each one reads."""
