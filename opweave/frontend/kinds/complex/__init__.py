"""Complex tensors. Each wraps a real one of shape [..., 2], so nothing below the dispatcher meets a complex dtype."""
