"""Random numbers, with NumPy's names. The functions draw from the generator that ATen's operators use too."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from opweave.frontend.api.bit_generator import DEFAULT as _DEFAULT
from opweave.frontend.api.bit_generator import BitGenerator
from opweave.opset.errors import missing_attribute as _missing_attribute
from opweave.random._generator import Generator, default_rng

# Pickles name them by this path.
BitGenerator.__module__ = Generator.__module__ = __name__

default_generator = Generator(_DEFAULT)

bernoulli = default_generator.bernoulli
categorical = default_generator.categorical
choice = default_generator.choice
integers = default_generator.integers
multinomial = default_generator.multinomial
normal = default_generator.normal
permutation = default_generator.permutation
random = default_generator.random
seed = default_generator.seed
shuffle = default_generator.shuffle
standard_normal = default_generator.standard_normal
uniform = default_generator.uniform

__all__ = [
    "BitGenerator",
    "Generator",
    "bernoulli",
    "categorical",
    "choice",
    "default_generator",
    "default_rng",
    "integers",
    "multinomial",
    "normal",
    "permutation",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

# Hidden from type checkers, which would then accept any name.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing_attribute(__name__, name)
