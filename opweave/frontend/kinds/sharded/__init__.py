"""Tensors spread over the ranks of an MPI job: the dispatch key, and the rules that `sharding` names."""
