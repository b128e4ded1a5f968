"""The passes that fit loops to a CPU: its caches, its vectors and its threads."""
