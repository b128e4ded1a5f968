"""opweave."""
