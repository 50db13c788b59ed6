"""A data set's domains in memory, and DomainBed's cut of each into `in` and `out`."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np

from adaptctl.arrays import Indices
from adaptctl.benchmark.datasets import Located
from adaptctl.data.files import visible_folders
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import Manifest
from adaptctl.data.settings import DataSettings
from adaptctl.encoders.image_sets import ArraySet, FileSet, ImageSet
from adaptctl.errors import InputError, name_some
from adaptctl.records import digest_of
from adaptctl.settings.search import seed_hash

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Domains:
    name: str
    names: list[str]
    folder_names: list[str]
    classes: list[str]
    images: ImageSet
    labels: Indices
    domains: Indices
    fingerprint: str

    def split(self, domain: int, trial_seed: int, holdout_fraction: float) -> tuple[Indices, Indices]:
        """The indices of `in` and `out`."""
        own = np.flatnonzero(self.domains == domain)
        shuffled = own[np.random.RandomState(seed_hash(trial_seed, domain)).permutation(len(own))]
        out = int(len(own) * holdout_fraction)
        if not out:
            raise InputError(
                f"The domain {self.folder_names[domain]} has {len(own)} images, too few to hold out "
                f"{holdout_fraction:.0%}. Add some, or raise holdout_fraction."
            )
        return shuffled[out:], shuffled[:out]


def domain_names(located: Located) -> list[str]:
    """Their folders' names, without reading an image."""
    located.require_present()
    kind = located.kind
    names = list(kind.domains if kind.generate else kind.subfolders or visible_folders(located.folder))
    if len(names) < 2 or (kind.domains and len(names) != len(kind.domains)):
        raise InputError(
            f"{located.folder} holds {len(names)} folders ({name_some(names, 8)}), and {located.name} needs "
            f"{len(kind.domains) or 'two or more'}: one for each domain, laid out as domain/class/image."
        )
    return names


def domain_index(located: Located, domain: int | str | None) -> int:
    """By number, by folder name, or by its label in tables. None is the last."""
    folders = domain_names(located)
    if domain is None:
        return len(folders) - 1
    for names in (map(str, range(len(folders))), folders, located.kind.domains):
        if str(domain).lower() in (known := [name.lower() for name in names]):
            return known.index(str(domain).lower())
    listed = ", ".join(f"{number} ({name})" for number, name in enumerate(folders))
    raise InputError(f"{located.name} has no domain {domain}. Choose from: {listed}.")


def load_domains(located: Located) -> tuple[Domains, Manifest | None]:
    """The manifest lists the images in the same order. Generated sets have none."""
    kind, folders = located.kind, domain_names(located)
    names = list(kind.domains or folders)
    if kind.generate:
        made = kind.generate(located.folder)
        pixels, labels, domains = made[:3]
        fingerprint = digest_of([hashlib.sha256(part.data).hexdigest() for part in made[:3]])
        return Domains(
            located.name, names, folders, made.classes, ArraySet(pixels), labels, domains, fingerprint
        ), None
    manifest = LabelledData([located.folder / name for name in folders]).classes(
        DataSettings(held_out=0, nested_classes=True), seed=0, only=kind.classes
    )
    # torchvision's order, on which DomainBed's split depends.
    samples = sorted(manifest.samples, key=lambda sample: (sample.domain, sample.path.split("/")))
    if kind.images not in (None, len(samples)):
        log.warning(
            "%s has %d images here and %d as published, so its figures are not quite comparable.",
            *(located.name, len(samples), kind.images),
        )
    classes = manifest.classes
    index = {name: position for position, name in enumerate(classes)}
    labels = np.array([index[sample.label] for sample in samples])
    domains = np.array([sample.domain for sample in samples])
    fingerprint = digest_of([(sample.domain, sample.digest, sample.label) for sample in samples])
    images = FileSet(manifest.files(samples))
    return (
        Domains(located.name, names, folders, classes, images, labels, domains, fingerprint),
        manifest.replace(samples=samples),
    )
