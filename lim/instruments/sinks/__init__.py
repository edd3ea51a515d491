"""Attention sinks: finding them, and recall without them."""
