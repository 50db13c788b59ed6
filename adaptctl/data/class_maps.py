"""Renaming, merging and dropping classes."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from adaptctl.data.manifest import BoxManifest, class_key
from adaptctl.data.settings import ClassMap
from adaptctl.errors import unknown_name


def new_names(classes: Sequence[str], class_map: ClassMap) -> dict[str, str | None]:
    """What each class becomes; None is background."""
    renamed = {
        class_key(old): new.strip() for old, _, new in (p.rpartition(":") for p in class_map.rename_classes)
    }
    kept = {class_key(name): name for name in class_map.keep_classes}
    names = {old: renamed.get(class_key(old), old.strip()) for old in classes}
    return {old: kept.get(class_key(name)) if kept else name for old, name in names.items()}


def relabelled(manifest: BoxManifest, names: Mapping[str, str | None]) -> BoxManifest:
    samples = [
        sample.replace(
            boxes=[
                box if box.label is None else box._replace(label=names[box.label])
                for box in sample.boxes
                if box.label is None or names[box.label] is not None
            ]
        )
        for sample in manifest.samples
    ]
    classes = list(dict.fromkeys(name for old in manifest.classes if (name := names[old]) is not None))
    return manifest.replace(samples=samples, classes=classes)


def require_kept_classes(class_map: ClassMap, classes: Sequence[str]) -> None:
    """A misspelt name would silently turn a class into background. One that is absent is harmless."""
    names = new_names(classes, class_map)
    dropped = [class_key(old) for old, new in names.items() if new is None]
    for name in class_map.keep_classes:
        if name not in names.values() and (
            len(dropped) == len(classes) or get_close_matches(class_key(name), dropped, cutoff=0.75)
        ):
            raise unknown_name("class in data.keep_classes", name, classes)
