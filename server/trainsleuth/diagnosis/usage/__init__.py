"""Who holds the resources, how well they use them, and how idle tasks fare."""
