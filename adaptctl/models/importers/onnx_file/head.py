"""Which of a graph's outputs holds the class scores, and the linear layer that makes them."""

import logging
import re
from typing import NamedTuple

import numpy as np
import onnx

from adaptctl.errors import InputError
from adaptctl.models.importers.onnx_file.folding import Cut, NoLayer, fold
from adaptctl.models.importers.onnx_file.graphs import Array
from adaptctl.models.importers.onnx_file.tracing import RESHAPES, ROUNDINGS, Traced

ACTIVATIONS = ("Softmax", "LogSoftmax", "Sigmoid")
NOT_SCORES = re.compile(r"embed|feature|hidden|pooler|box", re.IGNORECASE)
AUXILIARY = re.compile(r"aux", re.IGNORECASE)

log = logging.getLogger(__name__)


class Head(NamedTuple):
    output: str
    cuts: list[Cut]
    gives_probabilities: bool
    output_step: float
    """Of an output that is rounded to integers."""
    output_zero: float

    @property
    def classes(self) -> int:
        return max(2, len(self.cuts[0].bias))

    @property
    def weight(self) -> Array:
        return with_other_class(np.hstack([cut.weight for cut in self.cuts]).T).T.astype(
            np.float32, order="C"
        )

    @property
    def bias(self) -> Array:
        return with_other_class(np.sum([cut.bias for cut in self.cuts], axis=0)).astype(np.float32)


def with_other_class(logits: Array) -> Array:
    """A single logit is that of the second of two classes, against 0."""
    return np.concatenate([np.zeros_like(logits), logits], axis=-1) if logits.shape[-1] == 1 else logits


def find_heads(graph: Traced, model: onnx.ModelProto) -> list[Head]:
    """Those of all outputs that may be class scores, the likeliest first."""
    if any(node.op_type == "NonMaxSuppression" for node in model.graph.node):
        raise InputError("it suppresses overlapping boxes, so it is a detector.")
    heads, reasons = [], []
    for output in model.graph.output:
        try:
            heads.append(_head_of(graph, output.name))
        except InputError as error:
            reasons.append(f"its output `{output.name}` {error}")
    if not heads:
        raise InputError("; ".join(reasons[:3]) + ".")
    return sorted(heads, key=lambda head: (bool(AUXILIARY.search(head.output)), not head.gives_probabilities))


def choose(heads: list[Head], classes: int) -> Head:
    fitting = [head for head in heads if head.classes == classes]
    if not fitting:
        counts = " or ".join(map(str, sorted({head.classes for head in heads})))
        raise InputError(
            f"The graph scores {counts} classes, but the class list has {classes} names. Give --classes with "
            "one name for each output. If the outputs are an embedding, export the classifier instead."
        )
    head = fitting[0]
    if any(not np.array_equal(other.weight, head.weight) for other in fitting[1:]):
        log.warning("Several outputs score %d classes. Took `%s`.", classes, head.output)
    if head.cuts[0].at_class_scores:
        log.warning("The graph averages a map for each class, so its only features are the class scores.")
    return head


def _head_of(graph: Traced, output: str) -> Head:
    if output not in graph.shapes:
        raise InputError("is not a tensor")
    if not graph.is_vector(output):
        shape = list(graph.shapes[output])
        kind = "a segmenter's or a feature map" if len(shape) > 3 else "a detector's, or a row for each token"
        raise InputError(f"has the shape {shape}, which is {kind}, and not one score for each class")
    if NOT_SCORES.search(output):
        raise InputError("is by its name an embedding or a box, and not class scores")
    node, step, zero, logarithm = graph.maker(output), 0.0, 0.0, False
    while node.op_type in {*RESHAPES, *ROUNDINGS, "Log"}:
        if node.op_type == "QuantizeLinear" and not step:
            step, zero = graph.optional(node, 1, 1).max(), graph.optional(node, 2, 0).max()
        logarithm |= node.op_type == "Log"
        node = graph.maker(node.input[0])
    width, activation = graph.width(output), node.op_type if node.op_type in ACTIVATIONS else None
    if activation == "Sigmoid" and width > 1:
        raise InputError(
            f"is a sigmoid of {width} scores, for several labels an image, and adaptctl gives an image one"
        )
    try:
        cuts = fold(graph, Cut(node.input[0] if activation else output, np.ones(width), np.zeros(width)))
    except NoLayer as error:
        raise InputError(
            f"comes from {error}, not from a linear layer. If that is an embedding or a label, "
            "export the model with its class scores"
        ) from None
    return Head(output, cuts, activation in ("Softmax", "Sigmoid") and not logarithm, step, zero)
