"""Training jobs on Kubernetes, read from the API server or from saved `kubectl get` output."""
