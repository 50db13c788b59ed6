from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def prepare(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder of class folders.")],
    out: Annotated[Path, typer.Option(metavar="DATASET", help="The folder to write.")],
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.Seed = 0,
    device: shared.IdleDevice = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Check a data set, and fix its classes and held-out split.

    Example: adaptctl prepare photos --out photos-dataset
    """
    settings = shared.overrides(assignments)
    result = adaptctl.prepare(data, out, profile=profile, settings=settings, seed=seed, force=force)
    lines = [
        *shared.table(("class", "images"), result.per_class.items()),
        f"\n{result.images} images in {len(result.classes)} classes; {result.held_out} held out.",
        f"{result.duplicates} exact duplicates, kept on one side of the split.",
        f"{len(result.unreadable)} unreadable files, left out.",
        f"Wrote {result.dataset}, fingerprint {result.fingerprint[:12]}.",
    ]
    shared.show(result, as_json, lines)
