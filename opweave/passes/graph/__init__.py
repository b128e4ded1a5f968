"""The passes from recorded operators to primitives."""
