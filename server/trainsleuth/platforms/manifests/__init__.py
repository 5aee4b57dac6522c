"""The files that people bring to a preflight check: manifests, Hydra configs and launch records."""
