"""`methods` gives `Tensor` its methods at run time. The generated stub beside this file tells type checkers of them."""

TensorMethods = object
