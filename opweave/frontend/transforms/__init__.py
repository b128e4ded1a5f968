"""Gradients, `vmap` and `autocast`: dispatch keys that change what a call means."""
