from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.errors import name_some
from adaptctl.text_tables import plain_table


def prepare(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder of labelled images, or its annotation file.")
    ],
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
    from adaptctl.data.formats.recognition import title_of

    settings = shared.overrides(assignments)
    result = adaptctl.prepare(data, out, profile=profile, settings=settings, seed=seed, force=force)
    of_boxes = [
        f"{result.boxes} boxes and {result.ignored_regions} ignored regions; "
        f"{result.empty_images} images have no box.",
        *(
            f"{len(images)} {kind}: {name_some(dict.fromkeys(images))}"
            for kind, images in result.repairs.items()
        ),
    ]
    lines = [
        f"Read as {title_of(result.format)}: "
        f"{result.train} train, {result.held_out} held out, {result.test} test"
        + (f", split by {name_some(result.split_by, 3)}.\n" if result.split_by else ".\n"),
        *plain_table(("class", "boxes" if result.boxes else "images"), result.per_class.items()),
        f"\n{result.images} images in {len(result.classes)} classes.",
        *(of_boxes if result.boxes else ()),
        f"{result.groups} stated groups and {result.bursts} bursts, which a drawn split keeps whole."
        if result.groups or result.bursts
        else "No camera, sequence or burst is known, so a drawn split is by image.",
        f"{result.duplicates} exact duplicates, kept on one side of the split.",
        f"{len(result.unreadable)} unreadable files and {sum(result.left_out.values())} others, left out.",
        f"Wrote {result.dataset}, fingerprint {result.fingerprint[:12]}.",
    ]
    shared.show(result, as_json, lines)
