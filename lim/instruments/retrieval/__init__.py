"""Retrieval accuracy by the position of the answer."""
