"""Check a data set, and fix its classes, fingerprint and held-out split."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import MANIFEST_FILE
from adaptctl.data.splits import BURST
from adaptctl.outputs import Output
from adaptctl.records import StrPath
from adaptctl.settings.profiles import Overrides
from adaptctl.tasks.table import task_of_data


@dataclass(frozen=True)
class PrepareResult:
    dataset: Path
    task: str
    format: str
    classes: list[str]
    images: int
    boxes: int
    per_class: dict[str, int]
    """Images, or for a detector boxes."""
    train: int
    held_out: int
    test: int
    split_by: list[str]
    """What gives the user's own split. Empty without one."""
    domains: int
    groups: int
    """Stated cameras or sequences, each on one side of a drawn split."""
    bursts: int
    """The same, found from EXIF times."""
    duplicates: int
    """Files that are exact copies of another. Copies stay on one side of the split."""
    unreadable: dict[str, str]
    left_out: dict[str, int]
    """The other files that were not read, counted by their ending."""
    fingerprint: str
    empty_images: int
    ignored_regions: int
    repairs: dict[str, list[str]]
    """For each kind of fault in the boxes, the image of each case."""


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
    output = Output(Path(out), force, [Path(data)], [MANIFEST_FILE])
    labelled = LabelledData([Path(data)])
    manifest = task_of_data(labelled, profile).read_data(labelled, profile, settings, seed)
    groups = {sample.group for sample in manifest.samples if sample.group}
    bursts = sum(group.startswith(BURST) for group in groups)
    with output.staged() as work:
        manifest.write(work.result / MANIFEST_FILE)
    return PrepareResult(
        dataset=output.path,
        task=manifest.task,
        classes=manifest.classes,
        images=len(manifest.samples),
        **manifest.contents()._asdict(),
        train=len(manifest.split("train")),
        held_out=len(manifest.split("held-out")),
        test=len(manifest.split("test")),
        **labelled.accounts[Path(data)]._asdict(),
        domains=len(manifest.roots),
        groups=len(groups) - bursts,
        bursts=bursts,
        duplicates=len(manifest.samples) - len({sample.digest for sample in manifest.samples}),
        unreadable=manifest.unreadable,
        fingerprint=manifest.fingerprint,
    )
