"""Holds what the model runs to the project: its files, and no network until that is approved."""
