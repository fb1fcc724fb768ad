"""From tables of text to cases: column roles, fields, and checks for leaks."""
