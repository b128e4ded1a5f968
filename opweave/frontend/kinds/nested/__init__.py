"""Ragged batches: the dispatch key, and its rules, which opset.yaml names under `nesting`."""
