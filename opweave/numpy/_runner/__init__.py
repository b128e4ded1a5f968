"""Runs unedited programs and notebooks on `opweave.numpy`, while installed libraries keep NumPy itself."""
