"""The held-out split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

from adaptctl.data.captures import capture_of
from adaptctl.data.manifest import Entry
from adaptctl.records import digest_of

SMALLEST_SPLIT_CLASS = 4
BURST_GAP = timedelta(seconds=10)
BURST = "burst "
log = logging.getLogger(__name__)


def hold_out[AnyEntry: Entry](
    root: Path, samples: Sequence[AnyEntry], class_of: Callable[[AnyEntry], str], share: float, seed: int
) -> list[AnyEntry]:
    """Hold out about `share` of each class of one source, in whole groups, unless it brings its own split.

    The draw depends on content and seed alone, so renaming or moving files does not change it.
    """
    if share == 0 or any(sample.split == "held-out" for sample in samples):
        return list(samples)
    grouped = _with_bursts(root, samples)
    drawn = _draw(grouped, class_of, share, seed)
    if not drawn and any(sample.group for sample in grouped):
        single = [sample.replace(group=None) for sample in grouped]
        if drawn := _draw(single, class_of, share, seed):
            grouped = single
            log.warning(
                "No group of %s can be held out without taking all of a class. The split is by image, so the "
                "held-out score may flatter the model.",
                root,
            )
    return [s.replace(split="held-out") if s.split == "train" and s.digest in drawn else s for s in grouped]


def _with_bursts[AnyEntry: Entry](root: Path, samples: Sequence[AnyEntry]) -> list[AnyEntry]:
    """Where no group is stated, pictures that one camera took within seconds of each other are one."""
    by_camera = defaultdict(list)
    for sample in samples:
        if sample.group is None and (capture := capture_of(root / sample.path)):
            by_camera[capture.camera].append((capture.time, sample.digest))
    bursts: dict[str, str] = {}
    for shots in by_camera.values():
        for (before, first), (after, second) in pairwise(sorted(set(shots))):
            if after - before <= BURST_GAP:
                bursts[second] = bursts.setdefault(first, BURST + first[:12])
    return [
        s.replace(group=bursts[s.digest]) if s.group is None and s.digest in bursts else s for s in samples
    ]


def _draw[AnyEntry: Entry](
    samples: Sequence[AnyEntry], class_of: Callable[[AnyEntry], str], share: float, seed: int
) -> set[str]:
    units = _units([sample for sample in samples if sample.split == "train"])
    holdings = [Counter(name for name, _ in {(class_of(s), s.digest) for s in unit}) for unit in units]
    left: Counter[str] = Counter()
    for holding in holdings:
        left.update(holding)
    wanted = {
        name: min(max(1, round(share * count)), count - 1) if count >= SMALLEST_SPLIT_CLASS else 0
        for name, count in left.items()
    }
    order = sorted(range(len(units)), key=lambda index: digest_of(seed, min(s.digest for s in units[index])))

    def can_go(index: int) -> bool:
        return all(count < left[name] for name, count in holdings[index].items())

    taken = []
    for index in order:
        holding = holdings[index]
        if (
            can_go(index)
            and sum(abs(wanted[name] - count) - abs(wanted[name]) for name, count in holding.items()) < 0
        ):
            taken.append(index)
            left.subtract(holding)
            wanted |= {name: wanted[name] - count for name, count in holding.items()}
    if not taken and any(wanted.values()):  # every group overshoots, as each of a few cameras does
        taken = sorted(filter(can_go, order), key=lambda index: len(units[index]))[:1]
    return {sample.digest for index in taken for sample in units[index]}


def _units[AnyEntry: Entry](samples: Sequence[AnyEntry]) -> list[list[AnyEntry]]:
    """What must stay together: a group, copies of one image, and two groups that share a copy."""
    joined: dict[str, str] = {}

    def leader(key: str) -> str:
        while joined.setdefault(key, key) != key:
            joined[key] = joined[joined[key]]
            key = joined[key]
        return key

    for sample in samples:
        if sample.group:
            joined[leader(sample.digest)] = leader(f"group {sample.group}")
    units = defaultdict(list)
    for sample in samples:
        units[leader(sample.digest)].append(sample)
    return list(units.values())


def keep_duplicates_together[AnyEntry: Entry](samples: Sequence[AnyEntry]) -> list[AnyEntry]:
    """A copy of a held-out or test image would flatter the score, so it leaves the training side.

    Where that side would be left empty, the held-out images are only its copies, and join it.
    """
    sides = {s.digest: split for split in ("test", "held-out") for s in samples if s.split == split}
    training = {sample.digest for sample in samples if sample.split == "train"}
    if training <= sides.keys():
        return [s.replace(split="train") if s.digest in training else s for s in samples]
    return [
        s.replace(split=sides[s.digest]) if s.split == "train" and s.digest in sides else s for s in samples
    ]
