"""Users' files and frames, in whatever form they were saved, as typed Arrow tables."""
