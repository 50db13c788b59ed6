"""Settle an adapted model's verdict, without retraining."""

import logging
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.label_files import path_key
from adaptctl.data.manifest import class_key
from adaptctl.data.site import SiteRecord, SpotCheck
from adaptctl.data.tables import read_path_labels
from adaptctl.errors import InputError, unknown_name
from adaptctl.evaluation.spot_check import PICTURE_CHOICES, Gain, measure_gain
from adaptctl.models.layout import (
    DESCRIPTION_FILE,
    SITE_DATA_FILE,
    SPOT_CHECK_FILE,
    intact_weights,
    read_model_description,
)
from adaptctl.outputs import replacing
from adaptctl.pipelines.recording import lineage_stage
from adaptctl.records import StrPath
from adaptctl.runtime.description import UNKNOWN, VariantName, VerdictName
from adaptctl.tracking.run import tracked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecideResult:
    model: Path
    verdict: str
    reasons: list[str]
    deployed: str
    labelled: int
    gain: float | None
    """The candidate's accuracy less the incumbent's, from the spot check."""
    interval: tuple[float, float] | None
    """The gain's 95% confidence interval."""
    run_id: str | None


def decide(
    model: StrPath, *, accept: bool = False, keep_source: bool = False, labels: StrPath | None = None
) -> DecideResult:
    """Choose which weights `model` deploys: by the user's word, or from a labelled spot check."""
    if accept + keep_source + (labels is not None) != 1:
        raise InputError("Give exactly one of --accept, --keep-source and --labels CSV.")
    folder = Path(model)
    description = read_model_description(folder)
    if "candidate" not in description.variants:
        raise InputError(f"{model} has no candidate to decide on. Give a model that `adaptctl adapt` wrote.")
    gain = None
    verdict: VerdictName = "accept" if accept else "keep-source"
    reasons = [f"The user {'accepted' if accept else 'rejected'} the candidate."]
    if labels is not None:
        check = SiteRecord.read(folder / SITE_DATA_FILE).spot_check
        choices = [*PICTURE_CHOICES] if description.task == "detection" else [UNKNOWN, *description.classes]
        gain = measure_gain(check, _answers(Path(labels), check, choices))
        verdict, reasons = _weigh(gain, description.lineage[-1].verdict or "review", description.incumbent)
    deployed: VariantName = "candidate" if verdict == "accept" else description.incumbent
    intact_weights(folder, description, "source")  # never point at damaged weights
    intact_weights(folder, description, deployed)

    with tracked("decide", description.site_name or folder.name, description.run_id) as run:
        run.params({"by": "spot check" if gain else "user"})
        run.tags(verdict=verdict, site_name=description.site_name, output=folder.resolve())
        if gain:
            run.metrics({f"spot_check/{name}": value for name, value in gain._asdict().items()})
        labelled = gain.labelled if gain else 0
        stage = lineage_stage("decide", run, verdict=verdict, reasons=reasons, site_labels_used=labelled)
        with replacing(folder / DESCRIPTION_FILE) as draft:
            description.replace(deployed=deployed, lineage=[*description.lineage, stage]).write(draft)
        run.artifacts(folder / DESCRIPTION_FILE)
    estimate, interval = (gain.estimate, (gain.low, gain.high)) if gain else (None, None)
    return DecideResult(folder, verdict, reasons, deployed, labelled, estimate, interval, stage.run_id)


def _answers(file: Path, check: SpotCheck, choices: list[str]) -> dict[str, str]:
    if not check.sample:
        raise InputError("The two models agree on every scene, so labels cannot tell them apart.")
    given = read_path_labels(file)
    spelling = {class_key(name): name for name in choices}
    answers = {}
    for item in check.sample:
        if label := given.get(path_key(item.path)):
            if class_key(label) not in spelling:
                raise InputError(
                    f"In {file}, for {item.path}: {unknown_name('class', label, spelling.values())}"
                )
            answers[item.path] = spelling[class_key(label)]
    if not answers:
        raise InputError(f"{file} labels none of the images in {SPOT_CHECK_FILE}. Fill in its label column.")
    if len(given) > len(answers):
        log.warning(
            "Ignored %d labels for images that %s does not list.", len(given) - len(answers), SPOT_CHECK_FILE
        )
    return answers


def _weigh(gain: Gain, standing: VerdictName, incumbent: str) -> tuple[VerdictName, list[str]]:
    reasons = [
        f"Of {gain.labelled} labelled images on which they disagree, the candidate has {gain.wins} right "
        f"and the {incumbent} model {gain.losses}.",
        f"That is {100 * gain.estimate:+.1f} points over the site "
        f"(95% interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f}).",
    ]
    if gain.low > 0:
        return "accept", reasons
    if gain.high <= 0:
        return "keep-source", reasons
    # Too close to call. An earlier verdict stands, unless the labels lean against it.
    leans_against = gain.estimate < 0 if standing == "accept" else gain.estimate > 0
    verdict = "review" if leans_against else standing
    return verdict, [
        *reasons,
        f"The interval includes zero, so the labels do not settle it: the verdict is {verdict}.",
    ]
