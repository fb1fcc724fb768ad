"""From users' tables to cases."""
