"""One file for each figure of layer profiles."""
