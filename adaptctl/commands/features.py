from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def features(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A classifier's folder.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The source images.")],
    out: Annotated[Path, typer.Option(metavar="PACK", help="The file to write.")],
    labels: Annotated[bool, typer.Option("--labels", help="Put each image's class in the pack too.")] = False,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Write source features that may travel where the images may not.

    Example: adaptctl features source-model photos --out photos.pack
    """
    settings = shared.overrides(assignments)
    result = adaptctl.features(
        model,
        data,
        out,
        labels=labels,
        profile=profile,
        settings=settings,
        seed=seed,
        device=device,
        force=force,
    )
    lines = [
        f"Wrote {result.file} ({result.bytes / 1e6:.1f} MB): "
        f"{result.images} vectors of {result.width} numbers, "
        f"{'with' if result.labels else 'without'} labels.",
        "It has no pixels and no names, but features can still reveal something of their images.",
    ]
    shared.show(result, as_json, lines)
