"""Giving a classifier's weights their graph. Where they have it, this imports nothing heavy."""

from adaptctl.artifacts.weights import Weights
from adaptctl.errors import InputError
from adaptctl.hardware import has_torch


def with_graph(weights: Weights) -> Weights:
    """Traced, if it was not yet."""
    if weights.graph is not None:
        return weights
    if not has_torch():
        raise InputError(
            "This model is from before adaptctl 0.6.0, and its first use needs torch. On a full install, "
            "export or adapt it, and bring the result."
        )
    from adaptctl.export.trunk_tracing import traced_trunk

    return weights.with_tensors({}, graph=traced_trunk(weights))
