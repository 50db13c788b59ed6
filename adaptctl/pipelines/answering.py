"""Filling a ledger with a model's answers, on this machine or on a Ray cluster."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from adaptctl.errors import CheckFailed
from adaptctl.hardware import chunked
from adaptctl.progress import track
from adaptctl.runtime.answers import Answer, reporting_gaps
from adaptctl.runtime.drift import DriftMeter
from adaptctl.runtime.ledger import Ledger, stamp_of
from adaptctl.runtime.predictor import Asked, Predictor
from adaptctl.workers import Failure, run_each

FILES_A_TASK = 128


class Question(NamedTuple):
    """All that a worker needs. On a cluster, every node must see both paths."""

    model: Path
    root: Path
    asked: Asked
    device: str


def answer_awaited(
    ledger: Ledger, predictor: Predictor, question: Question, awaited: int, *, site: str = "", ray: bool
) -> None:
    names = ledger.awaited(site)
    answers = _on_cluster(question, names) if ray else predictor.answers(question.root, names)
    ledger.store(question.root, track(answers, f"Predicting {site}".strip(), awaited), site)


def _on_cluster(question: Question, names: Iterable[str]) -> Iterator[tuple[str, Answer]]:
    absolute = question._replace(model=question.model.resolve(), root=question.root.resolve())
    for _, answers in run_each(_answer_some, absolute, chunked(names, FILES_A_TASK), 1, ray=True):
        if isinstance(answers, Failure):
            raise CheckFailed(f"A Ray task failed: {answers.cause}\nThe same command resumes.")
        yield from answers


def _answer_some(question: Question, names: list[str]) -> list[tuple[str, Answer]]:
    if not question.root.is_dir():  # or each of its images would pass for unreadable
        raise CheckFailed(f"A worker does not see {question.root}. Every node needs it under that path.")
    predictor = _predictor(question.model, stamp_of(question.model), question.device, question.asked)
    return list(predictor.answers(question.root, names))


@functools.lru_cache(maxsize=1)
def _predictor(model: Path, stamp: str, device: str, asked: Asked) -> Predictor:
    return Predictor(model, device, **vars(asked))


@dataclass
class Tally:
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
    def of(cls, answers: Iterable[tuple[str, Answer]]) -> "Tally":
        tally = cls()
        for name, answer in reporting_gaps(answers):
            tally.files += 1
            tally.model_id = answer["model_id"]
            tally.unread += not answer["views"]
            tally.has_frames |= "frame_rate" in answer or any("frame" in view for view in answer["views"])
            tally.drift.add(answer)
            if "error" in answer:
                tally.errors += 1
                tally.first_error = tally.first_error or f"{name}: {answer['error']}"
            for view in answer["views"]:
                tally.per_class.update(
                    one["label"] for one in view["findings"][: None if "size" in view else 1]
                )
        return tally


def check_error_rate(errors: int, files: int, most: float | None, table: object) -> None:
    if most is not None and errors > most * files:
        raise CheckFailed(
            f"{errors} of {files} images could not be read, above --max-error-rate {most}. "
            f"The error column of {table} gives the causes."
        )
