"""Stored results: their paths, their provenance, whole files and resuming."""
