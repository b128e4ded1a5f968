"""The passes that group primitives into kernels, and the analyses that they use."""
