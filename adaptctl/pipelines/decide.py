"""Settle an adapted model's verdict, without retraining."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.description import (
    Description,
    VariantName,
    VerdictName,
)
from adaptctl.artifacts.layout import SITE_DATA_FILE, SPOT_CHECK_FILE, intact_weights, read_model_description
from adaptctl.artifacts.lineage import lineage_stage
from adaptctl.data.manifest import class_key
from adaptctl.data.site import SiteRecord, SpotCheck
from adaptctl.data.tables import read_path_labels
from adaptctl.data.text_files import path_key
from adaptctl.errors import InputError, unknown_name
from adaptctl.fleet.deploying import prepare
from adaptctl.fleet.following import consequence_of
from adaptctl.fleet.labels import LabelTable, Typed, read_spot_check, write_spot_check
from adaptctl.fleet.layout import place_of_model
from adaptctl.fleet.opening import opened
from adaptctl.fleet.site import FleetSite
from adaptctl.records import StrPath
from adaptctl.reports.decisions import show_decision, write_decision
from adaptctl.runtime.rows import as_typed
from adaptctl.tasks.table import task_of
from adaptctl.tracking.run import tracked
from adaptctl.verdict.spot_check import SAMPLE_SIZE, Gain, bound_gain, measure_gain

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecideResult:
    model: Path
    verdict: str
    reasons: list[str]
    deployed: str
    labelled: int
    gain: float | None
    """The candidate's accuracy less the deployed model's, from the spot check."""
    interval: tuple[float, float] | None
    """The gain's 95% confidence interval."""
    run_id: str | None
    model_id: str | None
    """For a site of a fleet: the model that it has deployed now."""


def decide(
    model: StrPath,
    *,
    accept: bool = False,
    keep_source: bool = False,
    labels: StrPath | None = None,
    device: str = "auto",
) -> DecideResult:
    """Choose which weights `model` deploys: by the user's word, or from a labelled spot check.

    At a site of a fleet, they are deployed at once.
    """
    if accept + keep_source + (labels is not None) != 1:
        raise InputError("Give exactly one of --accept, --keep-source and --labels CSV.")
    folder = Path(model)
    place = place_of_model(folder)
    with opened(place) if place else nullcontext() as site:
        description = read_model_description(folder)
        if "candidate" not in description.variants:
            raise InputError(
                f"{model} has no candidate to decide on. Give a model that `adaptctl adapt` wrote."
            )
        if labels is None:
            reason = f"The user {'accepted' if accept else 'rejected'} the candidate."
            return _record(
                folder, description, "accept" if accept else "keep-source", [reason], None, site, device
            )
        gain = _gain_from(Path(labels), folder, description)
        verdict, reasons = _weigh(
            gain, description.lineage[-1].verdict or "review", description.deployed_before
        )
        return _record(folder, description, verdict, reasons, gain, site, device)


def _record(
    folder: Path,
    description: Description,
    verdict: VerdictName,
    reasons: list[str],
    gain: Gain | None,
    site: FleetSite | None,
    device: str,
) -> DecideResult:
    deployed: VariantName = "candidate" if verdict == "accept" else description.deployed_before
    intact_weights(folder, description, "source")  # never point at damaged weights
    intact_weights(folder, description, deployed)
    with tracked("decide", description.site_name or folder.name, description.run_id) as run:
        run.params({"by": "spot check" if gain else "user"})
        run.tags(verdict=verdict, site_name=description.site_name, output=folder.resolve())
        if gain:
            run.metrics({f"spot_check/{name}": value for name, value in gain._asdict().items()})
        labelled = gain.labelled if gain else 0
        stage = lineage_stage("decide", run, verdict=verdict, reasons=reasons, site_labels_used=labelled)
        decided = description.deploying(deployed).replace(lineage=[*description.lineage, stage])
        # The file is made first, so that a failed export leaves the decision unmade.
        consequence = site and consequence_of(site, decided)
        file = prepare(site, decided, consequence, device) if site and consequence else None
        write_decision(folder, decided)
        if site and consequence:
            site.record(consequence.events, file, consequence.hold, by_user=True)
            if file is None and verdict == "keep-source":
                _note_unchanged(site)
        show_decision(folder, decided, run)
    estimate, interval = (gain.estimate, (gain.low, gain.high)) if gain else (None, None)
    model = site.history.deployed if site else None
    shown = (site and site.history.deployed_variant) or deployed
    return DecideResult(
        folder,
        verdict,
        reasons,
        shown,
        labelled,
        estimate,
        interval,
        stage.run_id,
        model.model_id if model else None,
    )


def _note_unchanged(site: FleetSite) -> None:
    deployed = site.history.deployed
    if deployed and site.history.origin_of(deployed) != "source":
        log.warning(
            "This candidate was not deployed, so %s goes on with the earlier model %s. To roll that back: "
            "adaptctl deploy FLEET SITE previous",
            site.place.name,
            deployed.model_id,
        )


def _gain_from(file: Path, folder: Path, description: Description) -> Gain:
    """The file's labels are kept with the site's others, and all of them count."""
    record, table = SiteRecord.read(folder / SITE_DATA_FILE), LabelTable.of_model(folder)
    check, task = record.spot_check, task_of(description)
    choices, own_only = task.spot_check_choices(description), not task.labels_outlive_models
    is_whole = False  # only then are the rows that are still blank a random part of the sample
    if file.resolve() != table.file.resolve():
        rows = read_spot_check(file)
        given, listed = {row.path for row in rows}, {path_key(item.path) for item in check.sample}
        is_older, is_whole = _is_older(rows, check, own_only), listed <= given
        if not is_older:
            _check_names(file, check, choices)
        table.add_typed(
            [row._replace(check=row.check or "older") if is_older else row for row in rows], record
        )
        table.identify(Path(record.root), record.paths)
        if is_older:
            table.save()
            if file.resolve() == (folder / SPOT_CHECK_FILE).resolve():  # it was saved over the new one
                write_spot_check(folder, record)
            raise InputError(
                f"{file} is the spot check of an older candidate, so it cannot settle this one. Its labels "
                f"are kept in {table.file}. Fill in {folder / SPOT_CHECK_FILE}, and give that."
            )
    table.save()
    if not check.sample:
        raise InputError("The two models agree on every scene, so labels cannot tell them apart.")
    answers, has_earlier = table.answers_to(check, choices, own_only=own_only)
    if not answers:
        raise InputError(f"{file} labels none of the images in {SPOT_CHECK_FILE}. Fill in its label column.")
    return (measure_gain if is_whole and not has_earlier else bound_gain)(check, answers)


def _is_older(rows: Sequence[Typed], check: SpotCheck, own_only: bool) -> bool:
    """By its `check` column or, where it has none, by being another sample of a spot check's size."""
    if ids := {row.check for row in rows if row.check}:
        return check.id not in ids
    given, listed = {row.path for row in rows}, {path_key(item.path) for item in check.sample}
    # A class is true of its image whatever the models, but `before` and `after` are not.
    return bool(given - listed) and (own_only or (len(given) <= SAMPLE_SIZE and bool(listed - given)))


def _check_names(file: Path, check: SpotCheck, choices: list[str]) -> None:
    given, known = read_path_labels(file), set(map(class_key, choices))
    for item in check.sample:
        if (label := given.get(path_key(item.path))) and class_key(as_typed(label)) not in known:
            raise InputError(f"In {file}, for {item.path}: {unknown_name('class', label, choices)}")


def _weigh(gain: Gain, standing: VerdictName, rival: VariantName) -> tuple[VerdictName, list[str]]:
    if gain.decision:
        return gain.decision, gain.reasons(rival)
    # Too close to call. An earlier verdict stands, unless the labels lean against it.
    leans_against = gain.estimate < 0 if standing == "accept" else gain.estimate > 0
    verdict = "review" if leans_against else standing
    unsettled = f"The interval includes zero, so the labels do not settle it: the verdict is {verdict}."
    return verdict, [*gain.reasons(rival), unsettled]
