"""What a site's latest adaptation, and the decisions on it, mean for the deployed model."""

from typing import NamedTuple

from adaptctl.artifacts.description import (
    Description,
    VariantName,
    VerdictName,
)
from adaptctl.artifacts.identity import stored_ids
from adaptctl.artifacts.layout import ROLLED_OUT_FILE
from adaptctl.fleet.history import Event, Hold
from adaptctl.fleet.site import FleetSite
from adaptctl.records import StoredRecord


class RolledOut(StoredRecord):
    """What a site's latest adaptation was made from."""

    recipe: str
    images: str
    stamps: str
    """Of the files' names, sizes and times: while they stay, no image need be read."""
    held: bool
    """Whether its candidate had to wait for the user."""
    uncompared: bool = False
    """Whether the site had an adapted model that is of another kind, and so is not in the folder."""


class Consequence(NamedTuple):
    events: list[Event]
    variant: VariantName | None
    """The folder's weights to deploy. None leaves the model that is."""
    hold: Hold | None


def stage_events(site: FleetSite, description: Description) -> list[Event]:
    return [
        Event(
            kind="adapted" if stage.site_name else "decided",
            date=stage.created,
            verdict=stage.verdict or "review",
            reasons=stage.reasons,
            variants={
                name: stored_ids(site.place.model, description, name).model for name in description.variants
            }
            if stage.site_name
            else {},
            stage=key,
            run_id=stage.run_id,
        )
        for key, stage in site.history.unrecorded(description)
    ]


def hold_after(decision: VerdictName, hold: Hold | None) -> Hold | None:
    if decision == "review":
        return hold
    return None if decision == "accept" else hold or "rejected"


def consequence_of(site: FleetSite, description: Description) -> Consequence | None:
    """None if the history has every step of `description`, the site's folder as it is or is about to be."""
    if not (events := stage_events(site, description)):
        return None
    history, last, hold = site.history, events[-1], site.history.hold
    for decision in (event for event in events if event.kind == "decided"):
        hold = hold_after(decision.verdict, hold)
    candidate = (events[0].variants or history.variants)["candidate"]
    if last.kind == "decided" and history.deployed and history.deployed.weights == candidate:
        return Consequence(events, description.deployed, hold)  # the word on the candidate outranks a pin
    note = site.place.model / ROLLED_OUT_FILE
    is_open = last.verdict == "review" or (last.kind, last.verdict) == ("decided", "keep-source")
    is_unmatched = (
        is_open and description.deployed != "candidate" and note.is_file() and RolledOut.read(note).uncompared
    )
    is_waiting = hold == "pinned" or (hold == "rejected" and description.deployed == "candidate")
    stays = history.deployed is not None and (is_waiting or is_unmatched)
    return Consequence(events, None if stays else description.deployed, hold)
