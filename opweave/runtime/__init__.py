"""Pending work, the plans that run it, their caches and their memory. Only `compiler` reaches xDSL."""
