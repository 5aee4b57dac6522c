"""The usage dashboard: one HTML file that needs no network."""
