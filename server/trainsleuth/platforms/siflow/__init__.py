"""SiFlow."""
