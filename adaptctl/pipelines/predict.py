"""Batch inference with an ONNX file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.files import no_images
from adaptctl.data.left_out import LeftOut
from adaptctl.data.listing import LIST_SUFFIXES, Inputs, list_inputs
from adaptctl.data.video import is_video
from adaptctl.errors import InputError, unknown_name
from adaptctl.fleet.daily_loop import SitesResult, predict_sites
from adaptctl.fleet.layout import ROLLOUT_FILE
from adaptctl.hardware import usable_cores
from adaptctl.outputs import Output
from adaptctl.records import StrPath, digest_of
from adaptctl.runtime.answerer import Answerer
from adaptctl.runtime.answering import AnswerCounts, PredictionJob, answer_awaited, check_error_rate
from adaptctl.runtime.answers import AnswerOptions
from adaptctl.runtime.detector import CONFIDENT
from adaptctl.runtime.drift import Drift
from adaptctl.runtime.ledger import LEDGER_FILE, open_ledger, stamp_of
from adaptctl.runtime.model_file import open_model_file
from adaptctl.runtime.pictures import draw_pictures, picture_folder
from adaptctl.runtime.prediction_files import COCO_FORMATS, START, WRITERS
from adaptctl.tasks.interface import Task
from adaptctl.tasks.table import task_of

SUFFIXES = {
    "csv": ".csv",
    "jsonl": ".jsonl",
    "coco": ".json",
    "coco-results": ".json",
    "megadetector": ".json",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictResult:
    file: Path
    images: int
    errors: int
    per_class: dict[str, int]
    """Images, or for a detector boxes."""
    provider: str
    model_id: str
    drift: Drift
    left_out: dict[str, int]
    """The files that are no input, counted by their ending."""


def predict(
    model: StrPath,
    images: StrPath,
    out: StrPath,
    *,
    format: str | None = None,
    top_k: int = 1,
    min_score: float | None = None,
    every: int | None = None,
    columns: Sequence[str] = (),
    max_error_rate: float | None = None,
    draw: StrPath | None = None,
    ray: bool = False,
    device: str = "auto",
    force: bool = False,
) -> PredictResult | SitesResult:
    """Write the answers in path order, or a list's own. With a rollout as `model`, run each site's new files.

    An unreadable image gets an error row. Above `max_error_rate`, the file is written and CheckFailed raised.
    """
    model, images, options = (
        Path(model),
        Path(images),
        AnswerOptions(top_k, min_score or 0, every, tuple(columns)),
    )
    if (model / ROLLOUT_FILE).is_file():
        if draw:
            raise InputError("--draw is for one ONNX file. Leave it out.")
        return predict_sites(
            model, images, Path(out), format or "csv", options, max_error_rate, device, ray=ray
        )
    alone = images.is_file() and not (
        is_video(images.name) or images.suffix.lower() in (*LIST_SUFFIXES, ".json")
    )
    file = open_model_file(model, device, threads=usable_cores() if alone else 1)
    description, task = file.description, task_of(file.description)
    task.check_prediction(format, top_k, draws=bool(draw))
    form = _format_of(Path(out), format, task)
    output = Output(Path(out), force, [model, images], start=START)
    left_out, ids = LeftOut(), None
    if images.suffix.lower() == ".json" and images.is_file():
        from adaptctl.data.formats.coco_ids import images_of  # it loads every reader

        root, ids = images_of(images)
        inputs = Inputs(root, list(ids.images), False)
    else:
        inputs = list_inputs(images, videos=every is not None, left_out=left_out)

    with output.staged() as work:
        with open_ledger(work.checkpoints) as ledger:
            job = digest_of(stamp_of(model), file.model_id, vars(options), inputs.root.resolve())[:16]
            listed, awaited = ledger.enter(inputs, job=job)
            if awaited < listed:
                log.info("Resuming: %d of %d files are done.", listed - awaited, listed)
            if form in COCO_FORMATS and listed and not ids:
                from adaptctl.data.formats.coco_ids import ids_for

                ids = ids_for(inputs.root, list(ledger.names()), are_needed=form == "coco-results")
            pictures = draw and picture_folder(Path(draw), force, [model, images, output.path], ledger)
            predictor = Answerer(file, task.runner, options)
            answer_awaited(
                ledger,
                predictor,
                PredictionJob(model, task.runner, inputs.root, options, device),
                awaited,
                ray=ray,
            )
            counts = AnswerCounts.of(ledger.answers())
            if counts.unread < listed:
                layout = task.layout(description, top_k, counts.has_frames, options.columns, ids)
                WRITERS[form](work.result, ledger.answers, layout)
                if pictures:
                    draw_pictures(
                        pictures,
                        inputs.root,
                        ledger,
                        description.labels,
                        CONFIDENT if min_score is None else 0,
                    )
        if counts.unread == listed:
            (work.checkpoints / LEDGER_FILE).unlink()  # there is nothing to resume
            if not listed:
                raise no_images(images)
            raise InputError(f"No image in {images} can be read; {counts.first_error}. Check the copy.")
    drift = counts.drift.reading()
    if drift.moved:
        log.warning(
            "These images have moved away from those the model was made for (drift %.2f). Adapt again.",
            drift.score,
        )
    check_error_rate(counts.errors, listed, max_error_rate, out)
    per_class = {name: counts.per_class[name] for name in description.labels}
    return PredictResult(
        output.path,
        listed,
        counts.errors,
        per_class,
        file.session.provider,
        file.model_id,
        drift,
        dict(left_out.counts),
    )


def _format_of(out: Path, given: str | None, task: Task) -> str:
    if given and given not in SUFFIXES:
        raise unknown_name("format", given, SUFFIXES)
    allowed = [given] if given else task.formats_by_ending
    for name in allowed:
        if out.suffix.lower() == SUFFIXES[name]:
            return name
    endings = " or ".join(SUFFIXES[name] for name in allowed)
    other = "" if given else " MegaDetector's JSON needs --format megadetector."
    raise InputError(f"--out {out} must end in {endings} for {given or task.title}.{other}")
