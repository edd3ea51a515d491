"""Several instruments on the same pretrained models."""
