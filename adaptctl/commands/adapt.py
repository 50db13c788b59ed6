from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def adapt(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The source model's folder.")],
    site: Annotated[Path, typer.Argument(metavar="SITE", help="A folder of images, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    method: Annotated[str | None, typer.Option(help="The adaptation method. [default: shot]")] = None,
    no_guard: Annotated[
        bool, typer.Option("--no-guard", help="Deploy the method's result whatever the verdict.")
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
        site_name=site_name,
        profile=profile,
        settings=settings,
        seed=seed,
        device=device,
        force=force,
    )
    lines = [
        f"Adapted to {result.images} images of {result.site_name} with {result.method}.",
        f"Verdict: {result.verdict}",
        *(f"  - {reason}" for reason in result.reasons),
        f"Wrote {result.model}, which deploys the {result.deployed} weights.",
    ]
    shared.show(result, as_json, lines)
