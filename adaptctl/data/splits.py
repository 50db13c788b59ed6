"""The held-out split."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from adaptctl.data.manifest import AnyEntry
from adaptctl.records import digest_of

SMALLEST_SPLIT_CLASS = 4


def hold_out(
    samples: Sequence[AnyEntry], class_of: Callable[[AnyEntry], str], share: float, seed: int
) -> list[AnyEntry]:
    """Hold out `share` of each class of one domain, unless it brings its own split.

    The draw depends on content and seed alone, so renaming or moving files does not change it.
    """
    if share == 0 or any(sample.split == "held-out" for sample in samples):
        return list(samples)
    by_class: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.split == "train":
            by_class[class_of(sample)].add(sample.digest)
    drawn: set[str] = set()
    for digests in by_class.values():
        if len(digests) >= SMALLEST_SPLIT_CLASS:
            count = min(max(1, round(share * len(digests))), len(digests) - 1)
            drawn.update(sorted(digests, key=lambda digest: digest_of(seed, digest))[:count])
    return [s.replace(split="held-out") if s.split == "train" and s.digest in drawn else s for s in samples]


def keep_duplicates_together(samples: Sequence[AnyEntry]) -> list[AnyEntry]:
    """A held-out copy of a training image would flatter the score, so it joins the training side."""
    trained_on = {sample.digest for sample in samples if sample.split == "train"}
    return [
        s.replace(split="train") if s.split == "held-out" and s.digest in trained_on else s for s in samples
    ]
