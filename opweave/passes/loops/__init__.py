"""The passes that write a kernel's loops, and rewrite them for any target."""
