"""Users' files, in whatever form they were saved, as tables of text and then of values."""
