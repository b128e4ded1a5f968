"""The composites that are layers of neural networks, and their gradients."""
