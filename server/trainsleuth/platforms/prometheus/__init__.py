"""Prometheus, which holds the metrics of a cluster. Platforms may import this folder."""
