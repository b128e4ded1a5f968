"""Random array programs, as Python text that runs on opweave and on an oracle made of NumPy.

A program is written over the sizes `a`, `b` and `c`, and comes with one or more values for them. The oracle refuses a
line whose result could depend on the order of a sum, so results are compared exactly. What cannot be exact, such as
attention, is read with a tolerance or rounded far from any tie.

From `tests/`, `python -m random_programs --help` shows how to run more seeds than the tests do.
"""

from random_programs.generating import SCALES, generate
from random_programs.running import TARGETS, Program, check, drawn_settings, every_way
from random_programs.values import INTEGERS

__all__ = ["INTEGERS", "SCALES", "TARGETS", "Program", "check", "drawn_settings", "every_way", "generate"]
