"""RLark."""
