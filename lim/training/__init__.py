"""The trainer: batches, optimisers, saved state and launch."""
