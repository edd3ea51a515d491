"""One file for each figure of the memory-demand study."""
