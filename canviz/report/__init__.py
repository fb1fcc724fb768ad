"""Results to sentences and HTML."""
