"""Dtypes, shapes, strides and symbolic sizes."""
