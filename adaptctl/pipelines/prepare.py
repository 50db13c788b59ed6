"""Check a data set, and fix its classes, fingerprint and held-out split."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.labelled import read_labelled
from adaptctl.data.manifest import MANIFEST_FILE
from adaptctl.outputs import Output
from adaptctl.records import StrPath
from adaptctl.settings.profiles import Overrides, load_settings


@dataclass(frozen=True)
class PrepareResult:
    dataset: Path
    task: str
    classes: list[str]
    images: int
    boxes: int
    per_class: dict[str, int]
    held_out: int
    duplicates: int
    """Files that are exact copies of another. Copies stay on one side of the split."""
    unreadable: dict[str, str]
    fingerprint: str


def prepare(
    data: StrPath,
    out: StrPath,
    *,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    force: bool = False,
) -> PrepareResult:
    """Write a data set folder that points at the images in `data`; none is copied."""
    resolved = load_settings(profile, settings, "data")
    output = Output(Path(out), force, [Path(data)], [MANIFEST_FILE])
    manifest = read_labelled([Path(data)], resolved.data, seed)
    with output.staged() as work:
        manifest.write(work.result / MANIFEST_FILE)
    counts = Counter(sample.label for sample in manifest.samples)
    return PrepareResult(
        dataset=output.path,
        task=manifest.task,
        classes=manifest.classes,
        images=len(manifest.samples),
        boxes=0,
        per_class={name: counts[name] for name in manifest.classes},
        held_out=len(manifest.split("held-out")),
        duplicates=len(manifest.samples) - len({sample.digest for sample in manifest.samples}),
        unreadable=manifest.unreadable,
        fingerprint=manifest.fingerprint,
    )
