"""The look that all figures share, and your own figures in a checkout."""
