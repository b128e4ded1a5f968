"""The bounded cache in memory, and the cache on disk."""
