from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.commands.lists import split_commas
from adaptctl.text_tables import plain_table

MOVED = {True: "moved", False: "steady", None: "unknown"}


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="FILE.onnx", help="An exported model, or a rollout's folder.")
    ],
    images: Annotated[
        Path,
        typer.Argument(
            metavar="IMAGES",
            help="A folder, a .txt list, a COCO file, an image or a video. With a rollout, SITES.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="A .csv, .jsonl or, for boxes, COCO .json file. With a rollout, a folder."
        ),
    ],
    form: Annotated[
        str | None,
        typer.Option("--format", help="csv, jsonl, coco, coco-results or megadetector. [default: by --out]"),
    ] = None,
    top_k: Annotated[int, typer.Option(min=1, help="Also give a classifier's next best labels.")] = 1,
    min_score: Annotated[
        float | None,
        typer.Option(
            "--min-score",
            "--threshold",
            min=0,
            max=1,
            help="Leave out labels and boxes below it. [default: 0.5 for --draw]",
        ),
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Take videos too, each N-th frame. [default: 30 for one that is named]"
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Add any of site,model_id,captured to each row.")
    ] = None,
    max_error_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit 1 if a larger share of images is unreadable.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each image with its boxes.")
    ] = None,
    ray: shared.OnRay = False,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda[:N] or tensorrt[:N].")] = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Classify images, or find objects in them, with an ONNX file. The same command resumes.

    \b
    Example: adaptctl predict gate.onnx gate-camera --out gate.csv
    Example: adaptctl predict fleet cameras --out daily
    """
    from adaptctl.pipelines.predict import PredictResult

    shared.note_idle_settings(profile, assignments)
    result = adaptctl.predict(
        model,
        images,
        out,
        format=form,
        top_k=top_k,
        min_score=min_score,
        every=every,
        columns=split_commas(columns),
        max_error_rate=max_error_rate,
        draw=draw,
        ray=ray,
        device=device,
        force=force,
    )
    if isinstance(result, PredictResult):
        lines = [
            f"Wrote the answers for {result.images} images to {result.file}; {result.errors} are errors."
        ]
        if result.drift.moved is not None:
            lines.append(f"Drift: {result.drift.score:.2f}, {MOVED[result.drift.moved]}.")
        shared.show(result, as_json, lines)
        return
    rows = [
        (
            one.site,
            MOVED[one.moved],
            "-" if one.drift is None else f"{one.drift:.2f}",
            one.images,
            one.date[:10],
        )
        for one in result.sites
    ]
    lines = [
        *plain_table(("site", "state", "drift", "images", "last new files"), rows, left=2),
        f"{result.images} new files; {result.errors} are errors.",
        *(f"Wrote {file}" for file in (*result.files, result.drift_table)),
    ]
    shared.show(result, as_json, lines)
    shared.require_none_failed(result.failed, "sites")
