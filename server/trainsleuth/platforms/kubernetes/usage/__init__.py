"""Who holds the cluster's GPUs."""
