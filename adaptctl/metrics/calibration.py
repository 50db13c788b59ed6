"""Temperature scaling."""

from collections.abc import Callable

from adaptctl.arrays import Floats, Indices, lerp, one_hot, softmax

COLDEST, HOTTEST = 0.01, 1000.0


def fit_temperature(logits: Floats, labels: Indices) -> float:
    """The temperature of least cross-entropy on held-out images; 1 if there are none.

    As in Platt scaling, targets are smoothed by about one error, or a small split without any error
    would make the model certain of everything.
    """
    if not len(labels):
        return 1.0
    targets = one_hot(labels, logits.shape[1])
    targets = lerp(targets, softmax(logits - 1e4 * targets), 1 / (len(labels) + 2))
    # At the minimum, the expected logit under the model equals that under the targets.
    return solve_temperature(lambda t: float(((softmax(logits / t) - targets) * logits).sum()))


def solve_temperature(excess: Callable[[float], float]) -> float:
    """Where `excess`, which falls as the temperature rises, is zero."""
    cold, hot = COLDEST, HOTTEST
    for _ in range(20):
        middle = (cold * hot) ** 0.5
        cold, hot = (middle, hot) if excess(middle) > 0 else (cold, middle)
    return (cold * hot) ** 0.5
