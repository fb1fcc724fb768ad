"""From tables to cases: what each column means, the fields, and checks for leaks."""
