"""What would stop a run, found out before it starts."""
