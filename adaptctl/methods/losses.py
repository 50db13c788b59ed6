"""Losses as pure tensor functions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

LOG_FLOOR = 1e-5


def entropy(probabilities: Tensor) -> Tensor:
    """[..., classes] -> [...], in nats."""
    return -(probabilities * torch.log(probabilities + LOG_FLOOR)).sum(dim=-1)


def diversity(probabilities: Tensor) -> Tensor:
    """[n, classes] -> minus the entropy of the mean row: lowest, -ln(classes), at equal class shares.

    With the mean `entropy` it makes SHOT's information maximisation (Liang et al. 2020).
    """
    return -entropy(probabilities.mean(dim=0))


def attraction(probabilities: Tensor, neighbours: Tensor) -> Tensor:
    """[n, classes], [n, k, classes] -> minus each row's agreement with its k neighbours, summed (AaD)."""
    return -(probabilities.unsqueeze(1) * neighbours).sum() / len(probabilities)


def dispersion(probabilities: Tensor) -> Tensor:
    """[n, classes] -> each row's agreement with every other row, summed (AaD). It grows with n."""
    return (probabilities.sum(dim=0).square().sum() - probabilities.square().sum()) / len(probabilities)


def focal(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """[n, classes], [n] -> [n]: (1 - p)^gamma * -ln p, with p the softmax's share for the true class.

    Lin et al. 2017 in the form that TDD uses: no class weight, and background is a class like any other.
    """
    surprise = functional.cross_entropy(logits, labels, reduction="none")
    # The floor keeps the gradient finite at p = 1 for gamma below 1.
    return (-torch.expm1(-surprise)).clamp(min=1e-12) ** gamma * surprise


def domain_loss(from_sources: Tensor, domains: Tensor, from_site: Tensor) -> Tensor:
    """Logits [n, sources + 1], [n], [m, sources + 1] -> an identifier's loss. The site is the last domain."""
    return functional.cross_entropy(from_sources, domains) - from_site.log_softmax(dim=1)[:, -1].mean()


def inverted_label_loss(logits: Tensor, *, from_site: bool) -> Tensor:
    """[n, sources + 1] -> -ln P(the other side): ADDA's loss, which does not fade as the identifier wins."""
    chances = logits.log_softmax(dim=1)
    return -(chances[:, :-1].logsumexp(dim=1) if from_site else chances[:, -1]).mean()


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """`values` going forwards; going backwards, their gradient times -`strength`."""
    return values.detach() - strength * (values - values.detach())


def ramp(progress: float) -> float:
    """DANN's: from 0, while the identifier is still untrained, to nearly 1."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def mmd(first: Tensor, second: Tensor, gammas: Sequence[float] | None = None) -> Tensor:
    """[n, width], [m, width] -> the squared maximum mean discrepancy, under a sum of exp(-gamma |x - y|^2).

    By default five Gaussians, whose variances are 1/8 to 2 times the mean squared distance of two vectors.
    """
    joined, count = torch.cat([first, second]), len(first)
    products = joined @ joined.T
    lengths = products.diagonal()  # so that a vector's distance to itself is exactly 0
    distances = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    if gammas is None:
        scale = (distances.detach().sum() / (len(joined) * (len(joined) - 1))).clamp(min=1e-12)
        widths = 1 / (2 * scale * joined.new_tensor([1 / 8, 1 / 4, 1 / 2, 1, 2]))
    else:
        widths = joined.new_tensor(gammas)
    # Below the floor exp gives denormal numbers, on which a CPU is many times slower.
    kernel = (-widths[:, None, None] * distances).clamp(min=-50).exp().sum(dim=0)
    return kernel[:count, :count].mean() + kernel[count:, count:].mean() - 2 * kernel[:count, count:].mean()


def coral(first: Tensor, second: Tensor) -> Tensor:
    """[n, width], [m, width] -> the mean squared gap of their means, plus that of their covariances.

    DomainBed's form. The paper has only the second term, and a quarter of it.
    """
    a, b = ((one - one.mean(dim=0)) / math.sqrt(len(one) - 1) for one in (first, second))
    # |A'A - B'B|^2 through products of rows: a batch is far shorter than an embedding is wide.
    gap = (a @ a.T).square().sum() + (b @ b.T).square().sum() - 2 * (a @ b.T).square().sum()
    return (first.mean(dim=0) - second.mean(dim=0)).square().mean() + gap / first.shape[1] ** 2


def irm_penalty(logits: Tensor, labels: Tensor) -> Tensor:
    """[domains, n, classes], [domains, n] -> the mean squared slope of a domain's cross-entropy in a factor
    on its logits, at 1. The square is the product of two halves' slopes: unbiased, and sometimes negative.
    """
    slopes = ((logits.softmax(dim=2) - functional.one_hot(labels, logits.shape[2])) * logits).sum(dim=2)
    return (slopes[:, ::2].mean(dim=1) * slopes[:, 1::2].mean(dim=1)).mean()


def mutual_information(together: Tensor, apart: Tensor) -> Tensor:
    """A critic's scores for true pairs and for shuffled ones -> MINE's bound (Belghazi et al. 2018)."""
    return together.mean() - apart.logsumexp(dim=0) + math.log(len(apart))


def entropy_share(logits: Tensor) -> Tensor:
    """[n, classes] -> [n], from 0 (certain) to 1 (no idea)."""
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1) / math.log(logits.shape[1])
