"""Softmax and its relatives. Each takes away the row's maximum first, so that nothing overflows."""

import muntin as mt
from muntin.ops.arguments import axis_of, require_integer, require_shape, widened


def peak_of(name, h, axis):
    return h.max(axis=axis_of(name, h, axis), keepdims=True, initial=-mt.inf)


@mt.fuse
def softmax(x: mt.Tensor, axis: mt.Constexpr = -1):
    """exp(x), over its sum along the axis. Takes out=."""
    h = widened("x", x)
    e = mt.exp(h - peak_of("x", h, axis), accuracy=x.dtype)
    return (e * (1 / e.sum(axis=axis, keepdims=True))).to(x.dtype)


@mt.fuse
def log_softmax(x: mt.Tensor, axis: mt.Constexpr = -1):
    """The logarithm of the softmax, which stays accurate where that underflows. Takes out=."""
    h = widened("x", x)
    h -= peak_of("x", h, axis)
    return (h - mt.log(mt.exp(h, accuracy=x.dtype).sum(axis=axis, keepdims=True))).to(x.dtype)


@mt.fuse
def cross_entropy(logits: mt.Tensor, labels: mt.Tensor, ignore_index: int | None = None):
    """Each row's loss: minus the log-softmax of its logits, at its label. Takes out=.

    logits is (..., classes), and labels and the result are (...). A row whose label is
    ignore_index has a loss of 0; any other label that is not a class is an mt.KernelFault.
    """
    h = widened("logits", logits)
    peak = peak_of("logits", h, -1)
    require_integer("labels", labels)
    require_shape("labels", labels, logits.shape[:-1], "the shape of 'logits' without its classes")
    chosen = mt.take_along_axis(logits, labels[..., None], -1)
    loss = mt.log(mt.exp(h - peak, accuracy=logits.dtype).sum(axis=-1)) + (peak - chosen)[..., 0]
    if ignore_index is not None:
        loss = mt.where(labels == ignore_index, 0, loss)
    return loss.to(logits.dtype)
