"""External kernels and their shape rules: the operators that NumPy computes on the host, as ATen calls LAPACK."""
