"""Diagnoses a GPU node from the hardware up."""
