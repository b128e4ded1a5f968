"""The passes that move tiles through shared memory: for products, attention and transposes."""
