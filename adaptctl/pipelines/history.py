"""Every model that a site of a fleet has had, and why."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adaptctl.errors import InputError
from adaptctl.fleet.history import History, Model
from adaptctl.fleet.layout import find_place
from adaptctl.fleet.opening import opened
from adaptctl.fleet.site import SiteBusy
from adaptctl.records import StrPath


@dataclass(frozen=True)
class PastEvent:
    date: str
    kind: str
    """`adapted`, `decided`, `deployed`, `found` or `exported`."""
    verdict: str
    reasons: list[str]
    candidate_id: str | None
    """What the verdict is about."""
    model_id: str | None
    """The deployed model from then on."""
    run_id: str | None


@dataclass(frozen=True)
class PastModel:
    model_id: str
    deployed: bool
    """Whether it is deployed now."""
    origin: str
    """`source`, `adapted`, or `user` for a file whose weights the fleet does not have."""
    precision: str | None
    verdict: str | None
    """The last word on it as a candidate."""
    decisions: list[PastEvent]
    """Each event that deployed it, or judged it as a candidate."""
    dates: list[str]
    """When it was deployed."""


@dataclass(frozen=True)
class HistoryResult:
    site: str
    models: list[PastModel]
    """The oldest first, as are the events."""
    events: list[PastEvent]
    pinned: bool


def history(fleet: StrPath, site: str) -> HistoryResult:
    place = find_place(Path(fleet), site)
    # Only to take in what was done by hand. A busy or read-only fleet is read as it is.
    with suppress(SiteBusy, OSError), opened(place, patience=0):
        pass
    if (stored := History.at(place)) is None:
        raise InputError(f"{place.folder} has no history yet, and none can be written there. Copy the fleet.")
    events, candidate = [], None
    for event in stored.events:
        candidate, model = event.variants.get("candidate", candidate), stored.model(event.in_use)
        events.append(
            PastEvent(
                event.date,
                event.kind,
                event.verdict,
                event.reasons,
                candidate,
                model.model_id if model else None,
                event.run_id,
            )
        )
    models = [_past_model(stored, model, events) for model in stored.models]
    return HistoryResult(site, models, events, stored.hold == "pinned")


def _past_model(stored: History, model: Model, events: list[PastEvent]) -> PastModel:
    deployed = [None, *(event.in_use for event in stored.events)]
    arrivals = [
        place for place in range(len(events)) if deployed[place] != deployed[place + 1] == model.sha256
    ]
    judged = [
        place for place, event in enumerate(events) if model.weights and event.candidate_id == model.weights
    ]
    return PastModel(
        model.model_id,
        model == stored.deployed,
        stored.origin_of(model),
        model.precision,
        events[judged[-1]].verdict if judged else None,
        [events[place] for place in sorted({*arrivals, *judged})],
        [events[place].date for place in arrivals],
    )
