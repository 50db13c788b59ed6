"""Filling a ledger with a model's answers, on this machine or on a Ray cluster."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from adaptctl.errors import CheckFailed
from adaptctl.progress import track
from adaptctl.runtime.answerer import Answerer
from adaptctl.runtime.answers import Answer, AnswerOptions, reporting_gaps
from adaptctl.runtime.drift import DriftMeter
from adaptctl.runtime.ledger import Ledger, stamp_of
from adaptctl.runtime.model_file import Runner, open_model_file
from adaptctl.workers import Failure, run_each

FILES_A_TASK = 128


class PredictionJob(NamedTuple):
    """All that a worker needs. On a cluster, every node must see both paths."""

    model: Path
    runner: type[Runner]
    root: Path
    options: AnswerOptions
    device: str


def answer_awaited(
    ledger: Ledger, predictor: Answerer, job: PredictionJob, awaited: int, *, site: str = "", ray: bool
) -> None:
    names = ledger.awaited(site)
    answers = _on_cluster(job, names) if ray else predictor.answers(job.root, names)
    ledger.store(job.root, track(answers, f"Predicting {site}".strip(), awaited), site)


def _on_cluster(job: PredictionJob, names: Iterable[str]) -> Iterator[tuple[str, Answer]]:
    absolute = job._replace(model=job.model.resolve(), root=job.root.resolve())
    for _, answers in run_each(_answer_some, absolute, batched(names, FILES_A_TASK), 1, ray=True):
        if isinstance(answers, Failure):
            raise CheckFailed(f"A Ray task failed: {answers.cause}\nThe same command resumes.")
        yield from answers


def _answer_some(job: PredictionJob, names: Sequence[str]) -> list[tuple[str, Answer]]:
    if not job.root.is_dir():  # or each of its images would pass for unreadable
        raise CheckFailed(f"A worker does not see {job.root}. Every node needs it under that path.")
    predictor = _predictor(job.model, stamp_of(job.model), job.runner, job.device, job.options)
    return list(predictor.answers(job.root, names))


@functools.lru_cache(maxsize=1)
def _predictor(
    model: Path, stamp: str, runner: type[Runner], device: str, options: AnswerOptions
) -> Answerer:
    return Answerer(open_model_file(model, device), runner, options)


@dataclass
class AnswerCounts:
    files: int = 0
    errors: int = 0
    unread: int = 0
    """Files of which nothing could be read."""
    first_error: str = ""
    model_id: str = ""
    has_frames: bool = False
    per_class: Counter[str] = field(default_factory=Counter)
    drift: DriftMeter = field(default_factory=DriftMeter)

    @classmethod
    def of(cls, answers: Iterable[tuple[str, Answer]]) -> AnswerCounts:
        counts = cls()
        for name, answer in reporting_gaps(answers):
            counts.files += 1
            counts.model_id = answer["model_id"]
            counts.unread += not answer["views"]
            counts.has_frames |= "frame_rate" in answer or any("frame" in view for view in answer["views"])
            counts.drift.add(answer)
            if "error" in answer:
                counts.errors += 1
                counts.first_error = counts.first_error or f"{name}: {answer['error']}"
            for view in answer["views"]:
                counts.per_class.update(
                    one["label"] for one in view["findings"][: None if "size" in view else 1]
                )
        return counts


def check_error_rate(errors: int, files: int, most: float | None, table: object) -> None:
    if most is not None and errors > most * files:
        raise CheckFailed(
            f"{errors} of {files} images could not be read, above --max-error-rate {most}. "
            f"The error column of {table} gives the causes."
        )
