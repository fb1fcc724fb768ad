"""Which column plays which role: as told, else by header, where the content agrees."""
