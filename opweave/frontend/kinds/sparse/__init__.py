"""The dispatch key of sparse matrices: a pattern that never changes, and a dense vector of values."""
