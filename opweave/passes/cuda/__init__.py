"""The passes that turn scalar loops into kernels for an NVIDIA GPU."""
