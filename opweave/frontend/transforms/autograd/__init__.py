"""Differentiation as dispatch keys. docs/autograd.md says how it is used, and architecture.md how it works."""
