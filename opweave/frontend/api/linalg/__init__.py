"""The functions of `opweave.linalg`."""
