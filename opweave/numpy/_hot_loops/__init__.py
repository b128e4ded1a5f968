"""Compiles a program's own Python loops, once they have run long enough to pay for that. See docs/loops.md.

`sites` puts a hook in each loop and decides when. `statements` and `expressions` go through the loop's syntax tree
once, on symbolic `values`, and build a graph with loops and branches. `runs` runs that on the program's variables.

Compiled code runs only whole iterations, and changes nothing unless all of them succeed. Whatever it cannot do, such as
raising an exception, printing or leaving the loop, is a failed check, and Python then runs that iteration itself.
"""
