"""Other people's models behind the same interface as canviz's own."""
