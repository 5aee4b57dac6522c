"""Causes and the signatures that show them, as data."""
