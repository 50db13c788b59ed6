"""The daily loop: each site's new files through that site's model, and one table of drift."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from adaptctl.artifacts.description import Description
from adaptctl.artifacts.layout import DESCRIPTION_FILE, read_model_description
from adaptctl.data.listing import list_inputs
from adaptctl.errors import InputError, name_some
from adaptctl.fleet.daily_tables import (
    SCHEMA,
    SiteDrift,
    close_batch,
    forget_other_models,
    hand_on,
    latest_drifts,
    reopen_unwritten,
    store_columns,
)
from adaptctl.fleet.history import History
from adaptctl.fleet.layout import ROLLOUT_FILE, SitePlace, site_names
from adaptctl.outputs import own_folder, replacing
from adaptctl.records import StoredRecord
from adaptctl.runtime.answering import PredictionJob, answer_awaited, check_error_rate
from adaptctl.runtime.answers import EXTRA_COLUMNS, AnswerOptions
from adaptctl.runtime.ledger import Ledger, open_ledger
from adaptctl.runtime.prediction_files import TABLES
from adaptctl.runtime.providers import ProviderFailed
from adaptctl.runtime.rows import write_csv
from adaptctl.tasks.predictor import Predictor

MARK_FILE, DRIFT_FILE = "predictions.json", "drift.csv"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SitesResult:
    files: list[Path]
    """The tables that this run wrote: none without new files, and two after one was interrupted."""
    images: int
    errors: int
    drift_table: Path
    sites: list[SiteDrift]
    """Those that moved most come first."""
    failed: dict[str, str]
    gone: list[str]
    """Sites of earlier runs that have no folder of images any more."""


def predict_sites(
    rollout: Path,
    sites: Path,
    out: Path,
    form: str,
    options: AnswerOptions,
    max_error_rate: float | None,
    device: str,
    *,
    ray: bool,
) -> SitesResult:
    if form not in TABLES or out.suffix.lower().lstrip(".") in (*TABLES, "json"):
        raise InputError(
            "With a rollout, --out is a folder that gets a table a run, "
            f"and --format is {' or '.join(TABLES)}."
        )
    StoredRecord.read(rollout / ROLLOUT_FILE)
    names, options, failed = site_names(sites), replace(options, columns=EXTRA_COLUMNS), {}
    with own_folder(out, MARK_FILE, [sites, rollout / "sites"]), open_ledger(out) as ledger:
        StoredRecord.read(out / MARK_FILE)
        ledger.database.executescript(SCHEMA)
        reopen_unwritten(ledger, out)
        written = hand_on(ledger, out)
        for site in names:
            try:
                _answer_site(ledger, SitePlace(rollout, site), sites / site, options, device, ray)
            except (InputError, OSError) as error:
                if isinstance(error, ProviderFailed):
                    raise
                failed[site] = str(error)
                log.warning("%s: %s", site, error)
        close_batch(ledger, form, [name for name in names if name not in failed])
        written |= hand_on(ledger, out)
        drifts = latest_drifts(ledger)
        gone = sorted(one.site for one in drifts if one.site not in names)
        if gone:
            log.warning("%s has no folder for %s, so %s leaves that out.", sites, name_some(gone), DRIFT_FILE)
        drifts = [one for one in drifts if one.site in names]
        drifts.sort(key=lambda one: (not one.moved, -(one.drift or 0), one.site))
        with replacing(out / DRIFT_FILE) as draft:
            write_csv(draft, list(SiteDrift.__annotations__), map(asdict, drifts))
    images, errors = (
        sum(getattr(one, key) for own in written.values() for one in own) for key in ("images", "errors")
    )
    check_error_rate(errors, images, max_error_rate, out)
    return SitesResult(list(written), images, errors, out / DRIFT_FILE, drifts, failed, gone)


def _answer_site(
    ledger: Ledger, place: SitePlace, images: Path, options: AnswerOptions, device: str, ray: bool
) -> None:
    """A file is new until it has an answer, and again when its size or time changes; a new model
    redoes none.
    """
    site, inputs = place.name, list_inputs(images, videos=options.every is not None)
    _, awaited = ledger.enter(inputs, site, forget=False)
    if not awaited and next(ledger.answers(site), None) is None:
        return
    if not place.onnx.is_file():
        raise InputError(
            f"The rollout has no model for it, so its {awaited} new files wait. Run `adaptctl rollout`."
        )
    predictor = Predictor(place.onnx, device, **vars(options))
    _require_decision_carried_out(place, predictor.description)
    awaited += forget_other_models(ledger, site, predictor.model_id)
    layout = predictor.task.layout(
        predictor.description, options.top_k, options.every is not None, options.columns
    )
    store_columns(ledger, site, layout.columns)
    job = PredictionJob(place.onnx, predictor.task.runner, inputs.root, options, device)
    answer_awaited(ledger, predictor, job, awaited, site=site, ray=ray)


def _require_decision_carried_out(place: SitePlace, exported: Description) -> None:
    """One of version 1, or one whose `decide` was killed, may not have reached the file."""
    if not (place.model / DESCRIPTION_FILE).is_file():  # a site's box has only the file
        return
    folder = read_model_description(place.model)
    is_open = any(stage.stage == "decide" for _, stage in (History.at(place) or History()).unrecorded(folder))
    if is_open and folder.deployed != exported.deployed:
        raise InputError(
            f"You chose the {folder.deployed} weights, but {place.onnx} still has others, "
            "so its new files wait. Run `adaptctl rollout`."
        )
