"""Complex tensors. Each wraps a real tensor of shape [..., 2], so nothing below the dispatcher meets a complex dtype."""
