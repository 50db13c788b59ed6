from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def train(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Class folders, boxes or a data set, one for each domain."),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    algorithm: Annotated[str, typer.Option(help="The training algorithm.")] = "erm",
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Train a source model on labelled images.

    Example: adaptctl train photos --out source-model
    """
    settings = shared.overrides(assignments)
    result = adaptctl.train(
        data,
        out,
        algorithm=algorithm,
        profile=profile,
        settings=settings,
        seed=seed,
        device=device,
        force=force,
    )
    scores = [
        f"{title} {shared.percent(vars(result)[key])}"
        for key, title in shared.SCORE_TITLES.items()
        if key in vars(result)
    ]
    lines = [
        f"Trained on {result.images} images of {len(result.classes)} classes.",
        f"On {result.held_out} held-out images: {', '.join(scores)}.",
        f"Wrote {result.model}",
    ]
    shared.show(result, as_json, lines)
