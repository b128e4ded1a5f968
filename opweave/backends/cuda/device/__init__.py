"""The runtime side of CUDA: contexts, memory, modules and launches, through the driver API."""
