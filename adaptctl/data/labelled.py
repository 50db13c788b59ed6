"""From what the user gave as DATA to one manifest."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from adaptctl.data.box_checks import checked_boxes
from adaptctl.data.class_checks import checked_labels
from adaptctl.data.class_maps import new_names, relabelled, require_kept_classes
from adaptctl.data.decoding import PAGED_SUFFIXES
from adaptctl.data.files import warn_of_pages
from adaptctl.data.formats.recognition import PREPARED, Reading, Recognised
from adaptctl.data.left_out import LeftOut
from adaptctl.data.manifest import (
    MANIFEST_FILE,
    BoxManifest,
    BoxSample,
    Entry,
    Listing,
    Manifest,
    Sample,
    class_key,
    is_prepared,
    read_manifest,
)
from adaptctl.data.settings import BoxDataSettings, ClassMap, DataSettings
from adaptctl.data.splits import hold_out, keep_duplicates_together
from adaptctl.errors import InputError, name_some

log = logging.getLogger(__name__)


class Account(NamedTuple):
    """What a source was taken to be."""

    format: str
    split_by: list[str]
    """What gives the user's own split. Empty without one."""
    left_out: dict[str, int]
    """The files that were not read, counted by their ending."""


class LabelledData:
    """Each source is a domain: a folder, an annotation file, or a prepared data set, which keeps its split.

    Making this only looks at what kind they are. Classes join by name.
    """

    def __init__(self, sources: Sequence[Path]) -> None:
        self._found = {
            source: read_manifest(source / MANIFEST_FILE) if is_prepared(source) else Recognised(source)
            for source in sources
        }
        self.accounts = {source: Account(PREPARED, [MANIFEST_FILE], {}) for source in sources}
        """Filled in as the sources are read."""

    @property
    def task(self) -> Literal["classification", "detection"]:
        return (
            "detection" if any(one.task == "detection" for one in self._found.values()) else "classification"
        )

    def classes(self, settings: DataSettings, seed: int, only: Collection[str] = ()) -> Manifest:
        """`only` names the classes to read; by default, all."""
        parts = []
        for source, found in self._found.items():
            if isinstance(found, Manifest):
                _check_unchanged(found, source)
            elif isinstance(found, BoxManifest):
                raise InputError(f"{source} has boxes, which are for a detector. Leave out --profile.")
            else:
                reading = found.classes(nested_classes=settings.nested_classes)
                wanted = [
                    one for one in reading.annotations.images if not only or set(one.labels) & set(only)
                ]
                found = checked_labels(reading.tree.root, wanted)
                self._account_for(source, reading, found)
                samples = hold_out(
                    reading.tree.root, found.samples, lambda s: class_key(s.label), settings.held_out, seed
                )
                found = found.replace(samples=samples)
            parts.append(found)
        spelling: dict[str, str] = {}
        roots, samples, unreadable = _joined(parts)
        respelt: list[Sample] = [
            s.replace(label=spelling.setdefault(class_key(s.label), s.label)) for s in samples
        ]
        return Manifest(roots=roots, samples=respelt, unreadable=unreadable)

    def boxes(self, settings: BoxDataSettings, seed: int, *, require_kept: bool = True) -> BoxManifest:
        parts = {source: self._box_part(source, settings) for source in self._found}
        if require_kept:
            require_kept_classes(settings, [name for part in parts.values() for name in part.classes])
        spelling: dict[str, str] = {}
        repairs: dict[str, list[str]] = defaultdict(list)
        for source, part in parts.items():
            names = new_names(part.classes, ClassMap() if part.class_map == settings.class_map else settings)
            part = relabelled(
                part, {old: new and spelling.setdefault(class_key(new), new) for old, new in names.items()}
            )
            if isinstance(self._found[source], Recognised):
                part = part.replace(
                    samples=_hold_out_boxes(Path(part.roots[0]), part.samples, settings.held_out, seed)
                )
            parts[source] = part
            for kind, images in part.repairs.items():
                repairs[kind] += images
        roots, samples, unreadable = _joined(list(parts.values()))
        if not any(sample.objects for sample in samples):
            raise InputError(
                f"{name_some(parts)} has no usable box of the classes wanted. Check the annotations."
            )
        maps = [settings.class_map, *(part.class_map for part in parts.values())]
        return BoxManifest(
            roots=roots,
            samples=samples,
            unreadable=unreadable,
            classes=list(spelling.values()),
            class_map=next((one for one in maps if one != ClassMap()), ClassMap()),
            repairs=repairs,
        )

    def boxes_for(
        self, classes: Sequence[str], class_map: ClassMap, settings: BoxDataSettings
    ) -> BoxManifest:
        """In the names of a model's `classes`. Its `class_map` applies where `settings` have none."""
        inherited = {name: value for name, value in class_map if not getattr(settings, name)}
        manifest = self.boxes(settings.replace(held_out=0, **inherited), 0, require_kept=False)
        spelling = {class_key(name): name for name in classes}
        names = {name: spelling.get(class_key(name)) for name in manifest.classes}
        shown = {box.label for sample in manifest.samples for box in sample.objects}
        if unknown := [name for name, known in names.items() if known is None and name in shown]:
            raise InputError(
                f"The model does not know the class {name_some(unknown)}; "
                f"its classes are {name_some(classes, 40)}. "
                "Map them with --set rename_classes=OLD:NEW, or leave them out with --set keep_classes=A,B."
            )
        return relabelled(manifest, names)

    def _box_part(self, source: Path, settings: BoxDataSettings) -> BoxManifest:
        found = self._found[source]
        if isinstance(found, BoxManifest):
            _check_unchanged(found, source)
            return found
        if isinstance(found, Manifest):
            raise InputError(
                f"{source} has no boxes. Give the folder that holds both annotations and images."
            )
        reading = found.boxes(settings.format)
        part = checked_boxes(reading.tree, reading.annotations, settings)
        for kind, images in part.repairs.items():
            log.warning("%d %s: %s", len(images), kind, name_some(dict.fromkeys(images)))
        self._account_for(source, reading, part)
        return part

    def _account_for[AnyEntry: Entry](self, source: Path, reading: Reading, part: Listing[AnyEntry]) -> None:
        tree, left_out = reading.tree, LeftOut()
        kept = {sample.path for sample in part.samples}
        for name in (*tree.images, *tree.others):
            if (
                name not in kept
                and name not in reading.files
                and str(tree.root / name) not in part.unreadable
            ):
                left_out.add(name)
        left_out.report(tree.root)
        warn_of_pages(tree.root / name for name in kept if name.lower().endswith(PAGED_SUFFIXES))
        self.accounts[source] = Account(reading.format, reading.split_by, dict(left_out.counts))


def _check_unchanged[AnyEntry: Entry](prepared: Listing[AnyEntry], source: Path) -> None:
    prepared.check_unchanged(f"Run `adaptctl prepare` again to renew {source}.")


def _joined[AnyEntry: Entry](
    parts: Sequence[Listing[AnyEntry]],
) -> tuple[list[str], list[AnyEntry], dict[str, str]]:
    roots: list[str] = []
    samples: list[AnyEntry] = []
    unreadable: dict[str, str] = {}
    for part in parts:
        samples += [sample.replace(domain=sample.domain + len(roots)) for sample in part.samples]
        roots += part.roots
        unreadable |= part.unreadable
    return roots, keep_duplicates_together(samples), unreadable


def _hold_out_boxes(root: Path, samples: list[BoxSample], share: float, seed: int) -> list[BoxSample]:
    """An image counts for its rarest class, so that no class ends up on one side only."""
    counts = Counter(box.label or "" for sample in samples for box in sample.objects)

    def rarest(sample: BoxSample) -> str:
        return min(
            (box.label or "" for box in sample.objects), key=lambda name: (counts[name], name), default=""
        )

    return hold_out(root, samples, rarest, share, seed)
