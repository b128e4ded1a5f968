"""`map-to-grid`, which shares all other loops among blocks and threads, and its parts."""
