from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def adapt(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The source model's folder, or a classifier's ONNX file.")
    ],
    site: Annotated[Path, typer.Argument(metavar="SITE", help="A folder of images, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    method: shared.Method = None,
    source: shared.Source = None,
    features: shared.Features = None,
    no_guard: shared.NoGuard = False,
    current: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="The site's deployed model, which the candidate must beat."),
    ] = None,
    also: shared.Also = None,
    upload_thumbnails: shared.UploadThumbnails = False,
    site_name: shared.SiteName = None,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Adapt a model to a site's unlabelled images.

    Example: adaptctl adapt source-model gate-camera --out gate-model
    """
    shared.start_tracking()
    settings = shared.overrides(assignments)
    result = adaptctl.adapt(
        model,
        site,
        out,
        method=method,
        guard=not no_guard,
        source=source or (),
        features=features,
        current=current,
        also=also or (),
        site_name=site_name,
        upload_thumbnails=upload_thumbnails,
        profile=profile,
        settings=settings,
        seed=seed,
        device=device,
        force=force,
    )
    shared.show(result, as_json, shared.adapted_lines(result))
