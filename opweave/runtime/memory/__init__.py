"""Buffers on the host and on devices."""
