"""The functions that the entries of opset.yaml name: shape rules, decompositions and external kernels."""
