"""MLflow runs side by side."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from adaptctl.errors import InputError
from adaptctl.tracking.store import Store

PAGE = 200
CURVES = ("loss/", "lr", "env")
"""Their last point says nothing."""


@dataclass(frozen=True)
class ComparedRun:
    run_id: str
    name: str
    started: str
    status: str
    tags: dict[str, str]
    settings: dict[str, str]
    """Only those on which the runs that have them differ."""
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class Comparison:
    runs: list[ComparedRun]
    """The newest first."""


def compare(
    run_ids: Sequence[str] = (),
    *,
    site: str | None = None,
    method: str | None = None,
    stage: str | None = None,
    tags: Mapping[str, str] | None = None,
    limit: int = 8,
) -> Comparison:
    """The newest runs that pass every filter. A run id may be cut short. Letter case does not matter."""
    named = {"site_name": site, "method": method, "stage": stage, **(tags or {})}
    wanted = {key: value.casefold() for key, value in named.items() if value is not None}
    with Store.chosen().used() as (client, experiment):
        # Filtered here: MLflow's filter language cannot quote every name.
        matching = (
            run
            for run in _every_run(client, experiment)
            if all(run.data.tags.get(key, "").casefold() == value for key, value in wanted.items())
            and (not run_ids or run.info.run_id.startswith(tuple(run_ids)))
        )
        runs = list(islice(matching, max(limit, len(run_ids))))
        for run_id in run_ids:
            if not any(run.info.run_id.startswith(run_id) for run in runs):
                raise InputError(f"No run that passes the filters has the id {run_id}.")
        metrics = [_scores_of(client, experiment, run) | run.data.metrics for run in runs]
    keys = {key for run in runs for key in run.data.params}
    differing = sorted(
        key for key in keys if len({run.data.params[key] for run in runs if key in run.data.params}) > 1
    )
    return Comparison(
        [
            ComparedRun(
                run.info.run_id,
                run.info.run_name,
                datetime.fromtimestamp(run.info.start_time / 1000, UTC).isoformat(timespec="seconds"),
                run.info.status,
                {key: value for key, value in run.data.tags.items() if not key.startswith("mlflow.")},
                {key: run.data.params[key] for key in differing if key in run.data.params},
                {
                    key: own[key] if math.isfinite(own[key]) else None
                    for key in sorted(own)
                    if not key.startswith(CURVES)
                },
            )
            for run, own in zip(runs, metrics, strict=True)
        ]
    )


def _every_run(client: Any, experiment: str) -> Iterator[Any]:
    page = client.search_runs([experiment], max_results=PAGE)
    yield from page
    while page.token:
        page = client.search_runs([experiment], max_results=PAGE, page_token=page.token)
        yield from page


def _scores_of(client: Any, experiment: str, run: Any) -> dict[str, float]:
    """An adaptation has no labels, so its scores are those of the latest `validate` of its model."""
    query = f"tags.model_run_id = '{run.info.run_id}' and tags.stage = 'validate'"
    latest = client.search_runs([experiment], query, max_results=1)
    return {f"validated/{key}": value for one in latest for key, value in one.data.metrics.items()}
