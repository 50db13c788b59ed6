"""What a classifier's adaptation is given of the source: a pack, labelled images, or more models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from adaptctl.adaptation.auto import SourceFeatures
from adaptctl.arrays import Indices
from adaptctl.artifacts.description import ClassifierDescription
from adaptctl.artifacts.pack import Pack
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import class_key
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet
from adaptctl.errors import InputError, name_some
from adaptctl.methods.table import METHODS, Method
from adaptctl.records import StrPath, digest_of
from adaptctl.runtime.head import Head
from adaptctl.tasks.adapting import Request
from adaptctl.tasks.classification.folder import ClassifierFolder, as_classifier
from adaptctl.tasks.table import open_model


@dataclass(frozen=True)
class SourceImages:
    files: list[ImageFile]
    labels: Indices

    @classmethod
    def read(cls, data: Sequence[Path], model: ClassifierFolder, most: int) -> Self:
        """At most `most` of the training images, in the order of their hashes."""
        manifest = LabelledData(data).classes(model.recipe.data.replace(held_out=0), seed=0)
        index = {class_key(name): position for position, name in enumerate(model.description.classes)}
        if unknown := [name for name in manifest.classes if class_key(name) not in index]:
            raise InputError(
                f"{name_some(data)} has the class {name_some(unknown)}, which the model does not know. "
                "Give the data that it was trained on."
            )
        held_out = model.held_out_digests()
        by_digest = {one.digest: one for one in manifest.split("train") if one.digest not in held_out}
        samples = [by_digest[digest] for digest in sorted(by_digest)[:most]]
        if len(samples) < 2:
            raise InputError(f"{name_some(data)} has fewer than two training images. Give the source's.")
        return cls(manifest.files(samples), np.array([index[class_key(one.label)] for one in samples]))

    @property
    def fingerprint(self) -> str:
        return digest_of([file.digest for file in self.files], self.labels.tolist())


def load_source(given: SourceImages | Pack, weights: Weights, engine: Engine) -> SourceFeatures:
    if isinstance(given, SourceImages):
        images = FileSet(given.files)
        return SourceFeatures(images.features(weights, engine), given.labels, images)
    if given.labels is not None:
        return SourceFeatures(given.features, given.labels)
    # On its own training images the model is nearly always right.
    return SourceFeatures(given.features, Head.of(weights).logits(given.features).argmax(axis=1))


class OtherSource(NamedTuple):
    description: ClassifierDescription
    weights: Weights
    columns: list[int]
    """Where its output has each of the first source's classes."""


def open_other_sources(paths: Sequence[StrPath], source: ClassifierFolder, method: str) -> list[OtherSource]:
    if METHODS[method].takes_peers and not paths:
        raise InputError(f"{method} needs more source models. Give each with --also MODEL.")
    if paths and not METHODS[method].takes_peers:
        raise InputError(f"{method} takes one source model. With --also, use --method shot-multi.")
    wanted = [class_key(name) for name in source.description.classes]
    others = []
    for path in paths:
        other = as_classifier(open_model(Path(path)))
        columns = {class_key(name): column for column, name in enumerate(other.description.classes)}
        if differing := sorted(columns.keys() ^ set(wanted)):
            raise InputError(
                f"{path} and {source.path} differ in the class {name_some(differing)}. "
                "Train every source on the same classes."
            )
        weights = other.weights()
        others.append(OtherSource(other.description, weights, [columns[key] for key in wanted]))
    return others


def check_source(name: str, method: Method, request: Request) -> None:
    if request.source and request.features:
        raise InputError("Give --source or --features, not both. The images hold all that the pack does.")
    if method.source == "unused" and (request.source or request.features):
        raise InputError(
            f"{name} uses neither --source nor --features. Leave that out, or use --method auto."
        )
    if method.source == "images" and not request.source:
        raise InputError(
            f"{name} needs the labelled source images. Give --source DATA; with only a pack, use adda."
        )
    if method.source == "features" and not (request.source or request.features):
        raise InputError(
            f"{name} needs the source's features. Make a pack with `adaptctl features`, "
            "and give --features PACK."
        )
