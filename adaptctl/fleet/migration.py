"""Giving each site of a version 1 rollout its history. Its files stay where they are."""

import csv
from pathlib import Path

from adaptctl.artifacts.layout import DESCRIPTION_FILE, ROLLED_OUT_FILE, read_model_description
from adaptctl.errors import InputError
from adaptctl.fleet.following import RolledOut, hold_after, stage_events
from adaptctl.fleet.history import Event, History, Hold, LastRollout, Model
from adaptctl.fleet.layout import SUMMARY_TABLE, SitePlace, places_in
from adaptctl.fleet.site import FleetSite, by_hand, locked
from adaptctl.outputs import restore_replaced

EARLIER = "It was deployed before this date, when the site had no history yet."


def migrate_fleet(fleet: Path) -> dict[str, str]:
    """Returns the cause for each site that could not be read. Such a site is left as it is."""
    rows, failed = _old_summary(fleet), {}
    # A site that had only ever failed has a row, but no folder.
    names = {place.name for place in places_in(fleet)} | {
        name for name, row in rows.items() if row["verdict"] == "failed" and Path(name).name == name
    }
    for place in (SitePlace(fleet, name) for name in sorted(names)):
        if not (place.history.exists() or place.next_history.exists()):
            try:
                with locked(place) as site:
                    if History.at(place) is None:
                        _migrate(site, rows.get(place.name), is_listed=bool(rows))
            except InputError as error:
                failed[place.name] = str(error)
    return failed


def _old_summary(fleet: Path) -> dict[str, dict[str, str]]:
    if not (fleet / SUMMARY_TABLE).is_file():
        return {}
    with (fleet / SUMMARY_TABLE).open(newline="", encoding="utf-8", errors="replace") as stream:
        table = csv.DictReader(stream)
        is_old = {"site", "verdict"} <= set(table.fieldnames or ()) and "pinned" not in (
            table.fieldnames or ()
        )
        return {row["site"]: row for row in table} if is_old else {}


def _migrate(site: FleetSite, row: dict[str, str] | None, *, is_listed: bool) -> None:
    place = site.place
    restore_replaced(place.model)
    previous, deployed = (
        site.keep_file(one) if one.is_file() else None for one in (place.previous, place.onnx)
    )
    events, models = [], {one.sha256: one for one in (previous, deployed) if one}
    if (place.model / DESCRIPTION_FILE).is_file() and deployed:
        events = _events(site, previous, deployed)
    last = LastRollout(
        precision=(deployed and deployed.precision) or "fp32", in_use=deployed and deployed.sha256
    )
    if row and row["verdict"] == "failed":
        last = last.replace(action="failed", failure=row["reasons"])
    elif row:
        last = last.replace(images=int(row["images"]) if row["images"].isdigit() else None)
    elif is_listed:
        last = last.replace(action="gone")
    site.save(models=list(models.values()) if events else [], events=events, last_rollout=last)


def _events(site: FleetSite, previous: Model | None, deployed: Model) -> list[Event]:
    place = site.place
    description, note = read_model_description(place.model), place.model / ROLLED_OUT_FILE
    hold: Hold | None = "rejected" if note.is_file() and RolledOut.read(note).held else None
    adapted, *decided = stage_events(site, description)
    is_carried_out = deployed.weights == adapted.variants[description.deployed]
    # A decision that no rollout had carried out stays unrecorded, so that the next one does.
    is_pending = bool(decided) and not is_carried_out and deployed.weights in adapted.variants.values()
    events = [adapted] if is_pending else [adapted, *decided]
    for event in events[1:]:
        hold = hold_after(event.verdict, hold)
    events = [event.replace(in_use=deployed.sha256, hold=hold) for event in events]
    if not (is_carried_out or is_pending):
        found = by_hand(site.history.replace(events=events), deployed, "found")
        events.append(found.replace(in_use=deployed.sha256, hold="pinned"))
    if previous and previous != deployed:
        earlier = Event(kind="deployed", date=adapted.date, verdict="keep-source", reasons=[EARLIER])
        events.insert(0, earlier.replace(in_use=previous.sha256))
    return events
