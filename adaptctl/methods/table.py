"""Every adaptation method for classifiers, by the name that users type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from adaptctl.errors import unknown_name
from adaptctl.methods.alignment.adda import adda
from adaptctl.methods.alignment.dann import Dann
from adaptctl.methods.alignment.drcn import Drcn
from adaptctl.methods.alignment.joint import JointTraining
from adaptctl.methods.alignment.moments import Coral, Mmd
from adaptctl.methods.source_free.aad import aad
from adaptctl.methods.source_free.adabn import adabn, require_batch_norm
from adaptctl.methods.source_free.auto import auto
from adaptctl.methods.source_free.shot import shot
from adaptctl.methods.source_free.shot_multi import shot_multi
from adaptctl.methods.source_free.shot_open import shot_open
from adaptctl.methods.source_free.task import Outcome, Task
from adaptctl.methods.source_free.tent import require_norm, tent
from adaptctl.models.classifier import Classifier
from adaptctl.settings.schema import Settings

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Method:
    run: Callable[[Task], Outcome]
    values: Mapping[str, object] = field(default_factory=dict)
    """Settings that make the method what it is. They beat the profile; only `--set` beats them."""
    require: Callable[[Classifier], None] = lambda classifier: None
    """Raises if the method cannot act on the model."""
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


def _beside_source(objective: type[JointTraining], weight: float = 1.0) -> Method:
    values = ALIGNMENT_RECIPE | {"alignment.weight": weight}
    return Method(objective.run, values, source="images", from_scratch=ALIGNING_FROM_SCRATCH)


METHODS = {
    "auto": Method(auto, source="optional"),
    "shot": Method(shot),
    "shot-im": Method(shot, {"shot.pseudo_label_weight": 0}),
    "shot-partial": Method(shot, {"shot.diversity_weight": 0, "shot.min_cluster": 10}),
    "shot-open": Method(shot_open, adds_unknown=True),
    "shot-multi": Method(shot_multi, takes_peers=True),
    "adabn": Method(adabn, {"trainable": "norm"}, require_batch_norm),
    "tent": Method(tent, TENT_RECIPE, require_norm),
    "aad": Method(aad),
    "adda": Method(adda, ADDA_RECIPE, source="features", from_scratch=ADDA_FROM_SCRATCH),
    "dann": _beside_source(Dann),
    "mmd": _beside_source(Mmd, weight=3),
    "coral": _beside_source(Coral, weight=0.5),
    "drcn": _beside_source(Drcn),
}
DEFAULT_METHOD = "auto"


def look_up(table: Mapping[str, Entry], kind: str, name: str) -> Entry:
    if name.lower() not in table:
        raise unknown_name(kind, name, table)
    return table[name.lower()]
