"""Random search as DomainBed draws it: each value has its own generator, seeded by its name."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from numpy.random import RandomState

from adaptctl.errors import InputError
from adaptctl.records import Record

SearchSpace = Literal["head", "photos", "large-photos", "digits"]
PUBLISHED_STEPS = 5001


def seed_hash(*parts: object) -> int:
    """DomainBed's. It hashes Python's text for `parts`, so a list and a tuple differ."""
    return int(hashlib.md5(str(parts).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31


@dataclass(frozen=True)
class LogUniform:
    """`base` to a power between `low` and `high`."""

    low: float
    high: float
    base: int = 10
    whole: bool = False

    def draw(self, random: RandomState) -> float:
        value = float(self.base ** random.uniform(self.low, self.high))
        return int(value) if self.whole else value


@dataclass(frozen=True)
class OneOf:
    choices: tuple[float, ...]

    def draw(self, random: RandomState) -> float:
        return self.choices[random.choice(len(self.choices))]


class CountsSteps:
    """Marks a number of steps in a published run of 5,001. Default and draws shrink with a shorter one."""


class Hyperparameters(Record):
    """An algorithm's own. A field is searched if it is annotated with `LogUniform` or `OneOf`."""

    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def drawn(cls, hparams_seed: int, trial_seed: int, steps: int) -> dict[str, float]:
        values = {}
        for name, field in zip(cls.names(), cls.model_fields.values(), strict=True):
            way = next((mark for mark in field.metadata if isinstance(mark, LogUniform | OneOf)), None)
            value = draw({name: way} if way else {}, hparams_seed, trial_seed).get(name, field.default)
            if CountsSteps in field.metadata:
                value = max(1, round(value * steps / PUBLISHED_STEPS))
            values[name] = value
        return values


def draw(space: dict[str, LogUniform | OneOf], hparams_seed: int, trial_seed: int) -> dict[str, float]:
    """Nothing for `hparams_seed` 0, which stands for the defaults."""
    seed = seed_hash(hparams_seed, trial_seed)
    return {name: way.draw(RandomState(seed_hash(seed, name))) for name, way in space.items() if hparams_seed}


_PHOTOS: dict[str, LogUniform | OneOf] = {
    "lr": LogUniform(-5, -3.5),
    "lr_d": LogUniform(-5, -3.5),
    "weight_decay": LogUniform(-6, -2),
    "batch_size": LogUniform(3, 5.5, base=2, whole=True),
    "resnet_dropout": OneOf((0.0, 0.1, 0.5)),
}
# What every algorithm searches. The defaults are the profile's. All but `head` are DomainBed's.
SHARED_SPACES: dict[SearchSpace, dict[str, LogUniform | OneOf]] = {
    "head": {
        "lr": LogUniform(-1.5, -0.6),
        "lr_d": LogUniform(-3.5, -2),
        "l2": LogUniform(-1, 0.3),
        "batch_size": LogUniform(4, 6, base=2, whole=True),
    },
    "photos": _PHOTOS,
    "large-photos": _PHOTOS | {"batch_size": LogUniform(3, 5, base=2, whole=True)},
    "digits": {
        "lr": LogUniform(-4.5, -2.5),
        "lr_d": LogUniform(-4.5, -2.5),
        "batch_size": LogUniform(3, 9, base=2, whole=True),
    },
}


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed {seed} is out of range. Use 0 to {2**32 - 1}.")
