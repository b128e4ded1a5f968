"""What users call: Tensor, the dispatcher and the public functions."""
