"""The run folder: write it, validate it, open it."""
