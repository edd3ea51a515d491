"""Recall as psychologists measure it: from a trained model, or from anyone's table of events."""
