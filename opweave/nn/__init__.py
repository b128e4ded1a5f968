"""Functions for neural networks, with the signatures of `torch.nn.functional`."""

from opweave.nn._activations import elu, gelu, leaky_relu, log_softmax, relu, sigmoid, silu, softmax, softplus
from opweave.nn._layers import embedding, layer_norm, linear, one_hot, rms_norm
from opweave.nn._losses import cross_entropy, mse_loss, nll_loss

__all__ = [
    "cross_entropy",
    "elu",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
