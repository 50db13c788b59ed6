"""From what the user gave as DATA to one manifest."""

from collections.abc import Sequence
from pathlib import Path

from adaptctl.data.class_folders import read_class_folders
from adaptctl.data.manifest import MANIFEST_FILE, Manifest, Sample, class_key
from adaptctl.data.splits import hold_out, keep_duplicates_together
from adaptctl.settings.schema import DataSettings


def read_labelled(sources: Sequence[Path], settings: DataSettings, seed: int) -> Manifest:
    """Each source is a raw folder or a prepared data set, which keeps its split. Classes join by name."""
    roots: list[str] = []
    samples: list[Sample] = []
    unreadable: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for source in sources:
        if (source / MANIFEST_FILE).is_file():
            part = Manifest.read(source / MANIFEST_FILE)
            part.check_unchanged(part.samples, f"Run `adaptctl prepare` again to renew {source}.")
        else:
            part = read_class_folders(source, nested_classes=settings.nested_classes)
            part = part.replace(samples=hold_out(part.samples, settings.held_out, seed))
        for sample in part.samples:
            label = spelling.setdefault(class_key(sample.label), sample.label)
            samples.append(sample.replace(domain=sample.domain + len(roots), label=label))
        roots += part.roots
        unreadable |= part.unreadable
    return Manifest(roots=roots, samples=keep_duplicates_together(samples), unreadable=unreadable)
