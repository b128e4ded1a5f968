"""Tensors held as int8 or int4. They can be factors of `@` and `nn.linear`, and tables of `nn.embedding`."""

from opweave.frontend.kinds.quantized.conversion import dequantize, from_integers, parts, quantize, quantize_int4
from opweave.frontend.kinds.quantized.tensors import is_quantized

__all__ = ["dequantize", "from_integers", "is_quantized", "parts", "quantize", "quantize_int4"]
