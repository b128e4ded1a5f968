"""The passes that group primitives into kernels, and the analyses behind them."""
