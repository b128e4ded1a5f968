"""Tensors that are made of other tensors. Each kind is a dispatch key."""
