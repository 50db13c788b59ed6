from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.text_tables import plain_table

SHOWN_TAGS = ("stage", "site_name", "method", "verdict")
WIDEST = 28


def compare(
    run_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Run ids, or their starts.")
    ] = None,
    site: Annotated[str | None, typer.Option("--site", "--site-name", help="Only this site's runs.")] = None,
    method: Annotated[str | None, typer.Option(help="Only this method's or algorithm's.")] = None,
    stage: Annotated[str | None, typer.Option(help="Only this command's, such as adapt.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="Repeatable.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The newest so many.")] = 8,
    as_json: shared.AsJson = False,
) -> None:
    """Show MLflow runs side by side: the settings that differ, and the metrics.

    Example: adaptctl compare --site gate --stage adapt
    """
    if unfinished := [tag for tag in tags or () if "=" not in tag]:
        raise adaptctl.InputError(f"--tag {unfinished[0]} has no value. Write it as --tag key=value.")
    wanted = {key: value for tag in tags or () for key, _, value in [tag.partition("=")]}
    result = adaptctl.compare(run_ids or (), site=site, method=method, stage=stage, tags=wanted, limit=limit)
    columns = [
        {"started": run.started[:19].replace("T", " "), "status": run.status.lower()}
        | {key: run.tags[key] for key in SHOWN_TAGS if key in run.tags}
        for run in result.runs
    ]
    settings = [run.settings for run in result.runs]
    metrics = [
        {key: "NaN" if value is None else f"{value:.4g}" for key, value in run.metrics.items()}
        for run in result.runs
    ]
    rows = []
    for section in (columns, settings, metrics):
        keys = dict.fromkeys(key for run in section for key in run)
        rows += [[key, *(_tail(run.get(key, "-")) for run in section)] for key in keys]
        rows += [[""] * (len(section) + 1)] if keys else []
    lines = plain_table(["run", *(run.run_id[:8] for run in result.runs)], rows[:-1])
    shared.show(result, as_json, lines if result.runs else ["No run matches."])


def _tail(text: str) -> str:
    return text if len(text) <= WIDEST else "..." + text[3 - WIDEST :]
