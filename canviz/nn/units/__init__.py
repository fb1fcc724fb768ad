"""The units that read one behaviour sequence, a file each."""
