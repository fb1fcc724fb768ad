"""Recipes, the training loop, and the path from cases to a run."""
