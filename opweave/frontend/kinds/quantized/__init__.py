"""The dispatch key of quantized tensors: small integers, which stand for `(integer - zero_point) * scale`."""
