"""Reduces a log of any size to a small digest, as it arrives."""
