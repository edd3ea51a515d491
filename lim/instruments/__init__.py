"""One folder for each way of measuring a model: its run, its measures and its figures."""
