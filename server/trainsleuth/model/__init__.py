"""Platform-neutral types. Platforms fill them in, and the analysis reads nothing else."""
