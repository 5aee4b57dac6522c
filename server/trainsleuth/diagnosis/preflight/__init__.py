"""Checks on a job before it is submitted. `checklist.py` lists them all."""
