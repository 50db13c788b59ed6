"""From a profile, a random draw and what the user fixed to the settings of one training run."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from adaptctl.errors import InputError, unknown_name
from adaptctl.methods.settings import Settings
from adaptctl.records import StrPath, first_problem
from adaptctl.settings.profiles import Overrides, override
from adaptctl.settings.search import SHARED_SPACES, Hyperparameters, draw

# DomainBed's names for the settings that every algorithm has.
SHARED = {
    "lr": "train.lr",
    "lr_d": "train.helper_lr",
    "weight_decay": "train.weight_decay",
    "l2": "train.l2",
    "batch_size": "train.batch_size",
    "resnet_dropout": "model.dropout",
}
SYNONYMS = {"lr_g": "lr", "weight_decay_g": "weight_decay"}
BY_DOMAIN = {"batch_size": 32, "l2": 1 / 3}
"""Beneath the profile, where a step takes a batch from each domain."""
IN_A_TRIAL = BY_DOMAIN | {"steps": 500}


@dataclass(frozen=True)
class Recipe:
    """From weakest to strongest: the profile, the draw, `--hparams`, `--set`."""

    profile: Settings
    hparams: Mapping[str, object]
    overrides: Overrides

    @classmethod
    def load(
        cls,
        profile: StrPath | None,
        overrides: Overrides | None,
        hparams: Mapping[str, object] | None,
        algorithm_names: Collection[str],
        beneath: Mapping[str, object],
    ) -> Self:
        """`algorithm_names` are the hyperparameters of all algorithms. Each run ignores the others'."""
        base = Settings.load(profile, None, train_defaults=beneath)
        given = {
            SYNONYMS.get(name, name): value for name, value in {**base.hparams, **(hparams or {})}.items()
        }
        rest = {}
        for key, value in (overrides or {}).items():
            if key.startswith("hparams.") or key in algorithm_names:
                given[key.removeprefix("hparams.")] = value
            else:
                rest[key] = value
        for name in given:
            if name not in SHARED and name not in algorithm_names:
                raise unknown_name("hyperparameter", name, [*SHARED, *algorithm_names])
        return cls(base.replace(hparams={}), given, rest)

    def shared(self, hparams_seed: int = 0, trial_seed: int = 0) -> Settings:
        space = SHARED_SPACES[override(self.profile, self.overrides).protocol.search]
        values = {**draw(space, hparams_seed, trial_seed), **self.hparams}
        drawn = override(self.profile, {key: values[name] for name, key in SHARED.items() if name in values})
        # There is one rate to search, so the others keep their ratio to it.
        train, ratio = drawn.train, drawn.train.lr / self.profile.train.lr
        scaled = train.replace(trunk_lr=train.trunk_lr * ratio, neck_lr=train.neck_lr * ratio)
        return override(drawn.replace(train=scaled), self.overrides)

    def own(
        self, kind: type[Hyperparameters], steps: int, hparams_seed: int = 0, trial_seed: int = 0
    ) -> dict[str, float]:
        drawn = kind.drawn(hparams_seed, trial_seed, steps)
        try:
            checked = kind.model_validate({name: self.hparams.get(name, drawn[name]) for name in drawn})
        except ValidationError as error:
            raise InputError(f"Bad hyperparameter. {first_problem(error)}.") from error
        return checked.model_dump(by_alias=True)


def as_hparams(settings: Settings) -> dict[str, object]:
    tree = settings.model_dump()
    shared = {name: tree[section][key] for name in SHARED for section, key in [SHARED[name].split(".")]}
    return shared | settings.hparams


def parse_hparams(text: str | None) -> dict[str, object]:
    try:
        hparams = json.loads(text or "{}")
    except ValueError, RecursionError:
        hparams = None
    if not isinstance(hparams, dict):
        raise InputError("""--hparams must be a JSON object, such as '{"lr": 0.01}'.""")
    return hparams
