"""Compares the digests of all pods to find where a fault started."""
