from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.text_tables import plain_table

Fleet = Annotated[Path, typer.Argument(metavar="FLEET", help="A rollout's folder.")]
Site = Annotated[str, typer.Argument(metavar="SITE", help="The name of one of its sites.")]


def history(
    fleet: Fleet,
    site: Site,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.IdleDevice = "auto",
    as_json: shared.AsJson = False,
) -> None:
    """List every model that a site has had, and why.

    Example: adaptctl history fleet gate
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.history(fleet, site)
    events = [
        (one.date[:16], one.kind, one.candidate_id or "-", one.verdict, one.model_id or "-")
        for one in result.events
    ]
    state = "deployed, pinned" if result.pinned else "deployed"
    models = [
        (
            one.model_id,
            one.origin,
            one.precision or "-",
            one.dates[-1][:16] if one.dates else "-",
            state * one.deployed,
        )
        for one in result.models
    ]
    lines = [
        *plain_table(("date (UTC)", "event", "candidate", "verdict", "then deployed"), events, left=5),
        "",
        *plain_table(("model", "origin", "precision", "last deployed", ""), models, left=5),
    ]
    shared.show(result, as_json, lines)


def deploy(
    fleet: Fleet,
    site: Site,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="previous, source, candidate, an id from the history, a model folder or an ONNX file.",
        ),
    ],
    no_pin: Annotated[
        bool, typer.Option("--no-pin", help="Let a later rollout replace it with a better one.")
    ] = False,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    as_json: shared.AsJson = False,
) -> None:
    """Deploy a model at a site, at once.

    MODEL is previous, source, candidate, an id from `adaptctl history`, a model folder or an ONNX file.

    Example: adaptctl deploy fleet gate previous
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.deploy(fleet, site, model, pin=not no_pin, device=device)
    instead = f", in place of {result.replaced}" if result.replaced else ""
    lines = [
        f"{result.site} runs the model {result.model_id}{instead}: {result.onnx}",
        "It stays until you deploy another, or accept a candidate."
        if result.pinned
        else "A later rollout may replace it.",
    ]
    shared.show(result, as_json, lines)
