"""Says what became of a program and why: its kernels, their times and limits, and the reasons for each boundary."""
