"""Every training algorithm, by the name that DomainBed gives it."""

from adaptctl.methods.generalization.dann import Cdann, Dann
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.group_dro import GroupDro
from adaptctl.methods.generalization.irm import Irm
from adaptctl.methods.generalization.mixup import Mixup
from adaptctl.methods.generalization.moments import Coral, Mmd
from adaptctl.methods.generalization.swad import Swad
from adaptctl.methods.generalization.vrex import Vrex
from adaptctl.naming import Catalogue

BUILT_IN: dict[str, type[Erm]] = {
    "ERM": Erm,
    "IRM": Irm,
    "GroupDRO": GroupDro,
    "Mixup": Mixup,
    "CORAL": Coral,
    "MMD": Mmd,
    "DANN": Dann,
    "CDANN": Cdann,
    "VREx": Vrex,
    "SWAD": Swad,
}
ALGORITHMS = Catalogue("algorithm", BUILT_IN, "adaptctl.algorithms")


def hyperparameter_names(*chosen: type[Erm]) -> set[str]:
    return {name for algorithm in (*BUILT_IN.values(), *chosen) for name in algorithm.search.names()}
