"""One site of a rollout. Each step looks at what is on disk, so a rerun does only what is left."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from adaptctl.data.files import hash_images
from adaptctl.data.site import list_images
from adaptctl.errors import InputError
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model
from adaptctl.models.layout import MODEL_ENTRIES, REPORT_FILE, ROLLED_OUT_FILE
from adaptctl.outputs import Output, replacing, restore_replaced
from adaptctl.pipelines.adapt import plan_adaptation
from adaptctl.pipelines.carrying_out import Delivery, carry_out
from adaptctl.pipelines.export import export_folder
from adaptctl.pipelines.other_models import open_current
from adaptctl.pipelines.rollout_folder import SitePlace, place_of
from adaptctl.pipelines.site_run import Request
from adaptctl.records import StoredRecord, digest_of
from adaptctl.runtime.description import ONNX_METADATA_KEY, Description, read_description
from adaptctl.runtime.ledger import stamp_of
from adaptctl.runtime.model_file import ID_KEY, PRECISION_KEY
from adaptctl.tracking.run import within

VERIFIED_IMAGES = 4
"""Of each site. The sites differ only in their weights, so the one graph is checked many times over."""
HELD = "You rejected an earlier candidate for this site, so this one waits for `adaptctl decide`."
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Campaign:
    """What is the same for every site. Its paths are absolute."""

    model: Path
    sites: Path
    out: Path
    request: Request
    recipe: str
    """A digest of the source model, the method, the settings and whatever else they were given."""
    guard: bool
    upload_thumbnails: bool
    precision: str
    force: bool
    run_id: str | None


class RolledOut(StoredRecord):
    """What a site's model was made from."""

    recipe: str
    images: str
    stamps: str
    """Of the files' names, sizes and times: while they stay, no image need be read."""
    held: bool
    """Whether the user's last word on this site was a rejection."""


@dataclass(frozen=True)
class SiteOutcome:
    site: str
    verdict: str
    """Or `failed`."""
    action: str
    """`adapted`, `exported` after a decision or for another precision, `unchanged` or `failed`."""
    reasons: list[str]
    deployed: str | None = None
    images: int | None = None
    model_id: str | None = None
    onnx: Path | None = None
    report: Path | None = None


def roll_out_site(campaign: Campaign, site: str) -> SiteOutcome:
    place, images = place_of(campaign.out, site), campaign.sites / site
    restore_replaced(place.model)
    root, names = list_images(images)
    stamps = digest_of([(name, stamp_of(root / name)) for name in names])
    note = place.model / ROLLED_OUT_FILE
    before = RolledOut.read(note) if note.is_file() else None
    if before and before.stamps == stamps:
        content = before.images
    else:
        content = digest_of(
            sorted({file.digest for file in hash_images([root / n for n in names], decode=False)[0]})
        )
    held = bool(before) and _is_held(open_any_model(place.model).description, before)
    now = RolledOut(recipe=campaign.recipe, images=content, stamps=stamps, held=held)
    adapts = campaign.force or before is None or (before.recipe, before.images) != (now.recipe, now.images)
    with within(campaign.run_id):
        if adapts:
            _adapt(campaign, site, place, now)
        elif now != before:
            with replacing(note) as draft:
                now.write(draft)
        model = open_any_model(place.model)
        description = model.description
        exports = _deploy(
            model, place, _Identity(model.model_id, campaign.precision, _adapted_on(description))
        )
    stage = description.lineage[-1]
    action = "adapted" if adapts else "exported" if exports else "unchanged"
    return SiteOutcome(
        site,
        str(stage.verdict),
        action,
        stage.reasons,
        description.deployed,
        len(names),
        model.model_id,
        place.onnx,
        place.model / REPORT_FILE,
    )


def _is_held(description: Description, before: RolledOut | None) -> bool:
    last = description.lineage[-1]
    if last.stage == "decide" and last.verdict != "review":
        return last.verdict == "keep-source"
    return bool(before and before.held)


def _adapt(campaign: Campaign, site: str, place: SitePlace, note: RolledOut) -> None:
    parent, current = open_any_model(campaign.model), place.model if place.model.exists() else None
    try:
        open_current(current, parent)  # type: ignore[type-var]
    except InputError:
        log.warning(
            "%s: the deployed model is of another kind, so only the new source is compared with.", site
        )
        current = None
    adaptation, in_use = plan_adaptation(parent, current, campaign.request)
    output = Output(place.model, True, folder_entries=MODEL_ENTRIES)
    delivery = Delivery(
        output,
        campaign.guard or note.held,
        site,
        campaign.upload_thumbnails,
        campaign.request.seed,
        hold=HELD if note.held else None,
        note=note,
    )
    carry_out("adapt", adaptation, campaign.sites / site, delivery, parent, in_use)


class _Identity(NamedTuple):
    model_id: str
    precision: str
    images: str | None
    """Those that drift is measured against."""


def _adapted_on(description: Description) -> str | None:
    return next((stage.data_fingerprint for stage in reversed(description.lineage) if stage.site_name), None)


def _deploy(model: ModelFolder | DetectorFolder, place: SitePlace, wanted: _Identity) -> bool:
    """Whether a new file was needed. At no moment is there none."""
    deployed = _identity(place.onnx)
    if deployed == wanted:
        return False
    if _identity(place.upcoming) != wanted:
        place.upcoming.unlink(missing_ok=True)
        export_folder(model, place.upcoming, wanted.precision, verified_images=VERIFIED_IMAGES)
    if deployed and deployed._replace(images=wanted.images) != wanted:
        with replacing(place.previous) as draft:
            shutil.copyfile(place.onnx, draft)
    place.upcoming.replace(place.onnx)
    return True


def _identity(file: Path) -> _Identity | None:
    """None for a file that is missing or damaged."""
    try:
        facts = {one.key: one.value for one in onnx.load(file, load_external_data=False).metadata_props}
        return _Identity(
            facts[ID_KEY], facts[PRECISION_KEY], _adapted_on(read_description(facts[ONNX_METADATA_KEY], file))
        )
    except (FileNotFoundError, DecodeError, KeyError, InputError):
        return None
