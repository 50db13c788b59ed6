"""Every adaptation method for classifiers, by the name that users type.

Each names its code as `module:function` within this package, so that choosing one imports no torch.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from adaptctl.errors import unknown_name
from adaptctl.methods.settings import Settings


@dataclass(frozen=True)
class Method:
    run: str
    """From a `Setup` to an `Outcome`."""
    values: Mapping[str, object] = field(default_factory=dict)
    """Settings that make the method what it is. They beat the profile; only `--set` beats them."""
    require: str | None = None
    """Takes a `Classifier`, and raises if the method cannot act on it."""
    takes_peers: bool = False
    adds_unknown: bool = False
    source: Literal["unused", "optional", "features", "images"] = "unused"
    """What it needs of the source. Images serve as features too."""
    from_scratch: Mapping[str, object] = field(default_factory=dict)
    """More `values`, for a trunk that was not pretrained and has more to learn."""

    def values_for(self, recipe: Settings) -> dict[str, object]:
        return {**self.values, **(self.from_scratch if recipe.model.weights == "random" else {})}


TENT_RECIPE = {
    "trainable": "norm",
    "epochs": 1,
    "min_steps": 0,
    "optimizer": "adam",
    "lr": 1e-3,
    "trunk_lr": 1e-3,
    "weight_decay": 0,
    "schedule": "constant",
}

ALIGNMENT_RECIPE = {
    "steps": 300,
    "optimizer": "adam",
    "lr": 2e-4,
    "trunk_lr": 1e-5,
    "helper_lr": 1e-3,
    "weight_decay": 0,
    "schedule": "cosine",
}
ALIGNING_FROM_SCRATCH = {"steps": 1000, "lr": 3e-4, "trunk_lr": 3e-4}
# No labels hold ADDA's encoder. It must move far more slowly than the identifier, or it swaps classes.
ADDA_RECIPE = ALIGNMENT_RECIPE | {"lr": 1e-4, "helper_lr": 3e-3}
ADDA_FROM_SCRATCH = {"steps": 700, "trunk_lr": 1e-4}


def _beside_source(objective: str, weight: float = 1.0) -> Method:
    values = ALIGNMENT_RECIPE | {"alignment.weight": weight}
    return Method(f"alignment.{objective}.run", values, source="images", from_scratch=ALIGNING_FROM_SCRATCH)


SHOT = "source_free.shot:shot"
METHODS = {
    "auto": Method("source_free.distil:auto_with_trunk", source="optional"),
    "shot": Method(SHOT),
    "shot-im": Method(SHOT, {"shot.pseudo_label_weight": 0}),
    "shot-partial": Method(SHOT, {"shot.diversity_weight": 0, "shot.min_cluster": 10}),
    "shot-open": Method("source_free.shot_open:shot_open", adds_unknown=True),
    "shot-multi": Method("source_free.shot_multi:shot_multi", takes_peers=True),
    "adabn": Method("source_free.adabn:adabn", {"trainable": "norm"}, "source_free.adabn:require_batch_norm"),
    "tent": Method("source_free.tent:tent", TENT_RECIPE, "source_free.tent:require_norm"),
    "aad": Method("source_free.aad:aad"),
    "adda": Method("alignment.adda:adda", ADDA_RECIPE, source="features", from_scratch=ADDA_FROM_SCRATCH),
    "dann": _beside_source("dann:Dann"),
    "mmd": _beside_source("moments:Mmd", weight=3),
    "coral": _beside_source("moments:Coral", weight=0.5),
    "drcn": _beside_source("drcn:Drcn"),
}
DEFAULT_METHOD = "auto"


def code_of(name: str) -> Callable[[Any], Any]:
    return pkgutil.resolve_name(f"adaptctl.methods.{name}")


def look_up[Entry](table: Mapping[str, Entry], kind: str, name: str) -> Entry:
    if name.lower() not in table:
        raise unknown_name(kind, name, table)
    return table[name.lower()]
