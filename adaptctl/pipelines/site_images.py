"""A site's images, as each model wants them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from adaptctl.data.files import ImageFile, warn_unreadable
from adaptctl.data.site import list_images, read_site
from adaptctl.errors import InputError
from adaptctl.models.weights import Weights
from adaptctl.pipelines.site_run import Site
from adaptctl.settings.schema import LoopSettings
from adaptctl.training.devices import Compute
from adaptctl.training.features import trunk_features
from adaptctl.training.image_sets import FileSet, KnownFeatures, inputs_for
from adaptctl.training.inputs import Inputs


@dataclass(frozen=True)
class Unlabelled:
    images: KnownFeatures
    """Through the source's trunk."""
    compute: Compute

    @property
    def source_features(self) -> Tensor:
        return self.images.values

    def features(self, weights: Weights) -> Tensor:
        return self.images.features(weights, self.compute, int8=False)

    def inputs(self, weights: Weights, settings: LoopSettings) -> Inputs:
        return inputs_for(self.images, weights, settings, self.compute, int8=False)

    def logits(self, weights: Weights) -> Tensor:
        with torch.no_grad():
            return weights.classifier(takes_pixels=False)(self.features(weights))


@dataclass(frozen=True)
class SiteImages(Unlabelled):
    files: list[ImageFile]
    """Distinct, and known to be readable."""

    @classmethod
    def through(
        cls, source: Weights, root: Path, files: list[ImageFile], compute: Compute, int8: bool
    ) -> Self:
        """The source trunk's pass over the site, which also shows which files are damaged."""
        features = trunk_features(source, files, compute, int8=int8)
        warn_unreadable({path: error.cause for path, error in features.unreadable.items()})
        require_two(root, features.files)
        known = KnownFeatures(FileSet(features.files), source.trunk_digest, features.values)
        return cls(known, compute, features.files)


def sample_site(site: Path, most: int, seed: int, *, decode: bool) -> Site:
    root, names = list_images(site)
    files, unreadable = read_site(root, names, most, seed, decode=decode)
    warn_unreadable(unreadable)
    require_two(site, files)
    return Site(site, root, files)


def require_two(root: Path, files: list[ImageFile]) -> None:
    if len(files) < 2:
        raise InputError(
            f"{root} has fewer than two distinct, readable images. Collect more; a few hundred work best."
        )
