"""What a rollout does at a site around the adaptation. Each step looks at what is on disk, so a rerun does
only what is left.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from adaptctl.artifacts.folder import AnyFolder
from adaptctl.artifacts.layout import DESCRIPTION_FILE, ROLLED_OUT_FILE
from adaptctl.data.files import hash_images
from adaptctl.data.site import list_images
from adaptctl.errors import InputError
from adaptctl.fleet.deploying import catch_up, file_for, pass_over
from adaptctl.fleet.following import RolledOut
from adaptctl.fleet.history import Event, History, LastRollout
from adaptctl.fleet.labels import LabelTable
from adaptctl.fleet.layout import SitePlace, places_in
from adaptctl.fleet.site import FleetSite, locked, now
from adaptctl.outputs import replacing
from adaptctl.records import digest_of
from adaptctl.runtime.ledger import stamp_of
from adaptctl.runtime.model_file import open_model_file
from adaptctl.tasks.adapting import Judged
from adaptctl.tasks.deployed import differing_part
from adaptctl.tasks.table import open_model
from adaptctl.verdict.checks import check_shift
from adaptctl.verdict.findings import new_source_waits, with_new_source

REJECTED = "You rejected an earlier candidate for this site, so this one waits for `adaptctl decide`."
PINNED = "The model {} is pinned, and stays until you deploy another or accept a candidate."


class Standing(NamedTuple):
    """What a site's history says about a new candidate, beside the evidence."""

    history: History
    note: RolledOut

    def restrain(self, judged: Judged) -> Judged:
        history, decision, reasons = self.history, judged.decision, judged.reasons
        if history.hold == "pinned" and history.deployed:
            reasons = [PINNED.format(history.deployed.model_id), *reasons]
        elif history.hold and decision == "accept":
            reasons = [REJECTED, *reasons]
        if history.hold and decision == "accept":
            decision = "review"
        elif (
            self.note.uncompared
            and history.hold != "pinned"
            and not check_shift(judged.evidence.get("shift"))
        ):
            finding = new_source_waits(
                "that model is of another kind, so the two cannot be compared", asks=True
            )
            decision, reasons = with_new_source(decision, reasons, finding)
        return replace(judged, decision=decision, reasons=reasons)


class Due(NamedTuple):
    note: RolledOut
    images: int
    adapts: bool


def prepare_site(
    site: FleetSite, original: AnyFolder, images: Path, recipe: str, device: str, *, force: bool
) -> Due:
    """Bring the history up to date, and see whether the site needs adapting."""
    folder = site.place.model
    latest = open_model(folder) if (folder / DESCRIPTION_FILE).is_file() else None
    # A decision is carried out even where the site's images have since gone bad.
    if latest and any(stage.stage == "decide" for _, stage in site.history.unrecorded(latest.description)):
        catch_up(site, device)
    LabelTable.of_model(folder).save()
    before = RolledOut.read(folder / ROLLED_OUT_FILE) if (folder / ROLLED_OUT_FILE).is_file() else None
    note, count = _survey_files(images, recipe, before)
    adapts = (
        force
        or not (before and latest)
        or (before.recipe, before.images, latest.ids("source").model)
        != (note.recipe, note.images, original.model_id)
    )
    if adapts:
        if before is None:  # a folder that the user put there is the site's model, and the one to beat
            catch_up(site, device)
        pass_over(site)
    elif before and before.stamps != note.stamps:
        with replacing(folder / ROLLED_OUT_FILE) as draft:
            before.replace(stamps=note.stamps).write(draft)
    return Due(note, count, adapts)


def finish_site(site: FleetSite, due: Due, last: LastRollout, device: str) -> str:
    """Deploy what follows. Returns what was done since `last`: `adapted`, `exported` or `unchanged`."""
    catch_up(site, device)
    _settle_precision(site, device)
    deployed, precision = site.history.deployed, site.history.last_rollout.precision
    assert deployed
    if deployed.precision is None:  # the user's own file: the site fails if the daily loop would
        open_model_file(site.place.onnx, "cpu")
    action = "adapted" if due.adapts else "unchanged" if deployed.sha256 == last.in_use else "exported"
    done = {"action": action, "precision": precision, "images": due.images, "in_use": deployed.sha256}
    site.save(last_rollout=LastRollout.model_validate(done))
    return action


@contextmanager
def compared_with(
    site: FleetSite, original: AnyFolder, note: RolledOut
) -> Iterator[tuple[AnyFolder | None, Standing]]:
    """The deployed weights that a candidate must beat, where there are any that it can be compared with."""
    history = site.history
    with _deployed(site, original) as deployed:
        comparable = None if deployed is None or differing_part(deployed, original) else deployed
        is_adapted = history.deployed is not None and history.origin_of(history.deployed) != "source"
        note = note.replace(held=history.hold is not None, uncompared=is_adapted and comparable is None)
        yield comparable, Standing(history, note)


def _survey_files(images: Path, recipe: str, before: RolledOut | None) -> tuple[RolledOut, int]:
    root, names = list_images(images)
    stamps = digest_of([(name, stamp_of(root / name)) for name in names])
    if before and before.stamps == stamps:
        content = before.images
    else:
        content = digest_of(
            sorted({file.digest for file in hash_images([root / n for n in names], decode=False)[0]})
        )
    return RolledOut(recipe=recipe, images=content, stamps=stamps, held=False), len(names)


@contextmanager
def _deployed(site: FleetSite, original: AnyFolder) -> Iterator[AnyFolder | None]:
    """The weights that the site runs. None if they are unknown, or are the source itself."""
    history = site.history
    weights = history.deployed.weights if history.deployed else None
    if weights is None or weights == original.model_id:
        yield None
        return
    variant = next((name for name, identity in history.variants.items() if identity == weights), None)
    variant = variant if (site.place.model / DESCRIPTION_FILE).is_file() else None
    with nullcontext(site.place.model) if variant else site.lend_weights(weights) as path:
        folder = open_model(path)
        yield folder.deploying(variant) if variant else folder


def _settle_precision(site: FleetSite, device: str) -> None:
    history = site.history
    deployed, wanted = history.deployed, history.last_rollout.precision
    if deployed and deployed.weights and deployed.precision != wanted and history.hold != "pinned":
        with site.lend_weights(deployed.weights) as folder:
            model = file_for(site, folder, history.weights[deployed.weights].variant, device)
        last = history.events[-1]
        event = Event(kind="exported", date=now(), verdict=last.verdict, reasons=last.reasons)
        site.record([event], model, history.hold, by_user=False)


def note_gone(fleet: Path, names: Sequence[str]) -> None:
    for place in places_in(fleet):
        if place.name not in names and place.history.is_file():
            with suppress(InputError), locked(place) as site:  # the summary shows a damaged history
                site.recover()
                site.save(last_rollout=site.history.last_rollout.replace(action="gone"))


def note_failure(place: SitePlace, cause: str) -> None:
    with suppress(InputError), locked(place, patience=0) as site:
        last, deployed = site.history.last_rollout, site.history.deployed
        # A precision that failed must not also fail the next `decide`.
        precision = (deployed.precision if deployed else None) or last.precision
        site.save(last_rollout=last.replace(action="failed", failure=cause, precision=precision))
