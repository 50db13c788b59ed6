from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def demo(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to work.")] = Path("adaptctl-demo"),
    detection: Annotated[
        bool, typer.Option("--detection", help="With a detector, on generated scenes.")
    ] = False,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Run the whole flow on bundled digits, with no download.

    Example: adaptctl demo
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.demo(directory, detection=detection, seed=seed, device=device, force=force)
    title, key = ("AP50", "ap50") if detection else ("Accuracy", "accuracy")
    before, after = (getattr(result, f"{key}_{when}") for when in ("before", "after"))
    lines = [
        f"{title} at the site: {before:.1%} before, {after:.1%} after.",
        f"Verdict: {result.verdict}",
        f"ONNX file: {result.onnx}",
        f"Predictions: {result.predictions}",
        f"Site report: {result.report}",
        f"The commands that made them: {result.commands}",
    ]
    shared.show(result, as_json, lines)
