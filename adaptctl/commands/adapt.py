from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def adapt(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The source model's folder.")],
    site: Annotated[Path, typer.Argument(metavar="SITE", help="A folder of images, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    method: Annotated[
        str | None,
        typer.Option(
            help="For a classifier: auto (the default), shot, shot-im, shot-partial, shot-open, shot-multi, "
            "adabn, tent, aad. For a detector: tdd (the default with --source), mean-teacher."
        ),
    ] = None,
    source: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="The labelled source data, where it is at hand. Repeatable."),
    ] = None,
    no_guard: Annotated[
        bool, typer.Option("--no-guard", help="Deploy the method's result whatever the verdict.")
    ] = False,
    current: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="The site's present model, which the candidate must beat."),
    ] = None,
    also: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL", help="Another source model, for shot-multi. Repeatable."),
    ] = None,
    upload_thumbnails: Annotated[
        bool,
        typer.Option("--upload-thumbnails", help="Send the report's images to a remote MLflow server too."),
    ] = False,
    site_name: Annotated[str | None, typer.Option(help="[default: the folder's name]")] = None,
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
    settings = shared.overrides(assignments)
    result = adaptctl.adapt(
        model,
        site,
        out,
        method=method,
        guard=not no_guard,
        source=source or (),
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
    lines = [
        f"Adapted to {result.images} images of {result.site_name} with {result.method}.",
        *shared.verdict_lines(result.verdict, result.reasons),
        f"Report: {result.report}",
        f"Wrote {result.model}, which deploys the {result.deployed} weights.",
    ]
    shared.show(result, as_json, lines)
