"""Words a result in one language, and guards everything that leaves."""
