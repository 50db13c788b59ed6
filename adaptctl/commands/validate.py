from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.text_tables import plain_table


def validate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder or an ONNX file.")],
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="Labelled images. [default: the held-out split]")
    ] = None,
    held_out_of: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="For an ONNX file: the folder that records its split."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the scores and confusion matrix here.")
    ] = None,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Score a model on its held-out split or on labelled images.

    Example: adaptctl validate gate.onnx labelled-photos --out scores
    """
    settings = shared.overrides(assignments)
    result = adaptctl.validate(
        model,
        data,
        held_out_of=held_out_of,
        out=out,
        profile=profile,
        settings=settings,
        device=device,
        force=force,
    )
    header, rows = result.class_table()
    per_class = plain_table(
        header, [(name, count, *map(shared.percent, scores)) for name, count, scores in rows]
    )
    models = {"model": result.headline()} | ({"source": result.source} if result.source else {})
    overall = [
        (
            shared.SCORE_TITLES[name] if name.startswith("ap") else name.replace("_", " "),
            *(shared.percent(scores[name]) for scores in models.values()),
        )
        for name in result.headline()
    ]
    title = f"{result.images} {'held-out ' if result.split == 'held-out' else ''}images"
    lines = [
        *per_class,
        "",
        *plain_table((title, *models), overall),
    ]
    shared.show(result, as_json, lines)
