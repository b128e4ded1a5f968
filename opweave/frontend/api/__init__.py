"""The public functions, composed of operators."""
