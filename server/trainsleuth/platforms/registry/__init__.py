"""Container image registries, over the OCI distribution API."""
