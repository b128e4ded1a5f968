"""NumPy's protocols, DLPack and files."""
