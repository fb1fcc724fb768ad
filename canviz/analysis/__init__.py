"""Pure functions from models and cases to small typed results."""
