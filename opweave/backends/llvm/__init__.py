"""Writes kernels as LLVM IR, and has LLVM turn that into code."""
