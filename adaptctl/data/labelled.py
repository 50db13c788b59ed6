"""From what the user gave as DATA to one manifest."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from adaptctl.data.boxes.checking import checked
from adaptctl.data.boxes.class_maps import new_names, relabelled, require_kept_classes
from adaptctl.data.boxes.formats import BoxSource, find_boxes
from adaptctl.data.class_folders import read_class_folders
from adaptctl.data.label_table import TABLE_SUFFIXES, read_label_table
from adaptctl.data.manifest import (
    MANIFEST_FILE,
    AnyEntry,
    BoxManifest,
    BoxSample,
    Listing,
    Manifest,
    Sample,
    class_key,
    read_manifest,
)
from adaptctl.data.splits import hold_out, keep_duplicates_together
from adaptctl.errors import InputError, name_some
from adaptctl.settings.detection import BoxDataSettings, ClassMap
from adaptctl.settings.schema import DataSettings

log = logging.getLogger(__name__)


class LabelledData:
    """Each source is a domain: a folder, a table, an annotation file, or a prepared data set,
    which keeps its split.

    Making this only looks at what kind they are. Classes join by name.
    """

    def __init__(self, sources: Sequence[Path]) -> None:
        self._found = {source: _look_at(source) for source in sources}
        self._with_boxes = [
            s for s, found in self._found.items() if isinstance(found, BoxManifest | BoxSource)
        ]

    @property
    def task(self) -> Literal["classification", "detection"]:
        return "detection" if self._with_boxes else "classification"

    def classes(self, settings: DataSettings, seed: int, only: Collection[str] = ()) -> Manifest:
        """`only` names the class folders to read; by default, all."""
        parts = []
        for source, found in self._found.items():
            if isinstance(found, Manifest):
                _check_unchanged(found, source)
            elif isinstance(found, BoxManifest):
                raise InputError(f"{source} has boxes, and a classifier needs one folder a class.")
            else:
                if source.suffix.lower() in TABLE_SUFFIXES and not source.is_dir():
                    found = read_label_table(source)
                else:
                    found = read_class_folders(source, nested_classes=settings.nested_classes, only=only)
                samples = hold_out(
                    Path(found.roots[0]), found.samples, lambda s: class_key(s.label), settings.held_out, seed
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
            if isinstance(self._found[source], BoxSource):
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
        if not isinstance(found, BoxSource):
            cause = "has no boxes in COCO, VOC, YOLO or KITTI format" if source.exists() else "does not exist"
            raise InputError(f"{source} {cause}. Give the folder that holds both annotations and images.")
        part = checked(found.tree, found.read(settings.format), settings)
        for kind, images in part.repairs.items():
            log.warning("%d %s: %s", len(images), kind, name_some(dict.fromkeys(images)))
        return part


def _look_at(source: Path) -> Manifest | BoxManifest | BoxSource | None:
    file = source / MANIFEST_FILE
    # Boxes first: a user's own COCO file may have the manifest's name.
    return find_boxes(source) or (read_manifest(file) if file.is_file() else None)


def _check_unchanged(prepared: Listing[AnyEntry], source: Path) -> None:
    prepared.check_unchanged(f"Run `adaptctl prepare` again to renew {source}.")


def _joined(parts: Sequence[Listing[AnyEntry]]) -> tuple[list[str], list[AnyEntry], dict[str, str]]:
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
    if not any(sample.split == "train" for sample in samples):  # one split was given on its own
        samples = [sample.replace(split="train") for sample in samples]
    counts = Counter(box.label or "" for sample in samples for box in sample.objects)

    def rarest(sample: BoxSample) -> str:
        return min(
            (box.label or "" for box in sample.objects), key=lambda name: (counts[name], name), default=""
        )

    return hold_out(root, samples, rarest, share, seed)
