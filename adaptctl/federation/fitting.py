"""Whether a node fits a federation, and which of its tensors take part."""

from importlib.resources import files
from pathlib import Path

from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import hash_images
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some
from adaptctl.federation.messages import Hello, Tensors
from adaptctl.methods.settings import Settings
from adaptctl.models.classifier import Classifier
from adaptctl.models.weights import tensors_of
from adaptctl.tasks.classification.training import without_lossy_int8


class Mismatch(InputError):
    """Its message names no local file, so the nodes may be told it."""


def describe(name: str, classes: list[str], initial: Weights, settings: Settings) -> Hello:
    trunk = None if settings.model.weights == "random" else initial.trunk_digest
    return Hello(
        name=name,
        classes=classes,
        architecture=initial.architecture,
        preprocessing=initial.preprocessing,
        trunk=trunk,
    )


def mismatch(hello: Hello, expected: Hello) -> str | None:
    """Why the node's weights could not be averaged with the others', and the fix."""
    if differing := sorted(set(map(class_key, hello.classes)) ^ set(map(class_key, expected.classes))):
        return (
            f"The nodes {hello.name} and {expected.name} differ in the class {name_some(differing)}. "
            "Give every node the same class folders."
        )
    for part, title in (
        ("architecture", "architecture"),
        ("preprocessing", "preprocessing"),
        ("trunk", "pretrained weights"),
    ):
        if getattr(hello, part) != getattr(expected, part):
            return (
                f"The node {hello.name} and the coordinator differ in the model's {title}. "
                "Give both the same --profile, and the same model settings with --set."
            )
    return None


def moving(classifier: Classifier, settings: Settings) -> Tensors:
    """The layers that learn, with their statistics. The rest of the trunk never travels."""
    classifier.set_trainable(settings.train, neck=True, hypothesis=True)
    if settings.model.weights == "random":  # each node drew its own
        return tensors_of(classifier)
    learning = {name.rpartition(".")[0] for name, one in classifier.named_parameters() if one.requires_grad}
    return tensors_of(classifier, learning)


def agreed_precision(settings: Settings, initial: Weights) -> Settings:
    """Every party tries int8 on the same two photos, so that all decide alike before any has spoken."""
    photos = [Path(str(files("sklearn.datasets.images") / name)) for name in ("china.jpg", "flower.jpg")]
    return without_lossy_int8(settings, initial, hash_images(photos, decode=False)[0])
