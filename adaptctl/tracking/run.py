"""A stage's MLflow run.

MLflow lives in a child process. Its slow import then overlaps the work, a run is closed even if this
process is killed, and a store that fails costs the record, never the result.
"""

import atexit
import functools
import importlib.util
import json
import logging
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptctl.hardware import process_place
from adaptctl.tracking.store import Store

if TYPE_CHECKING:
    from adaptctl.records import Record

_whole: ContextVar[str | None] = ContextVar("whole", default=None)
log = logging.getLogger(__name__)


class _Worker:
    """The child process, shared by all runs of this process. See `worker.py` for its side."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "adaptctl.tracking.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **environment},
            text=True,
            start_new_session=True,  # it must outlive a Ctrl-C, to close the run
        )
        atexit.register(self._process.communicate)

    def send(self, *, answered: bool = False, **message: object) -> dict[str, Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        ticket = uuid.uuid4().hex if answered else None
        with self._lock:
            try:
                print(json.dumps({"ticket": ticket, **message}), file=requests, flush=True)
                answer: dict[str, Any] = {}
                while answer.get("ticket") != ticket:  # an interrupted call leaves its answer behind
                    answer = json.loads(answers.readline())
                return answer
            except OSError, ValueError:
                return {"error": "the tracking process ended"}


@functools.cache
def _worker(environment: tuple[tuple[str, str], ...]) -> _Worker:
    return _Worker(dict(environment))


def start_tracking() -> _Worker | None:
    """A short command calls this first of all, so that MLflow has loaded by the time it is needed."""
    if not importlib.util.find_spec("mlflow") or process_place().rank:
        return None
    environment = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
    return _worker((*sorted(environment.items()), ("ADAPTCTL_HOME", str(Store.chosen().home))))


class Run:
    """Only the properties and the uploads wait for the store. Without MLflow installed, nothing happens."""

    def __init__(self) -> None:
        self._key = uuid.uuid4().hex
        self._warned = False
        self._status = "FINISHED"
        self._worker = start_tracking()

    def _send(self, action: str, *, answered: bool = False, **arguments: object) -> dict[str, Any]:
        if self._worker is None:
            return {}
        answer = self._worker.send(answered=answered, run=self._key, action=action, arguments=arguments)
        if answer.get("error") and not self._warned:
            self._warned = True
            log.warning("MLflow tracking failed, and the work goes on without it: %s", answer["error"])
        return answer

    @property
    def id(self) -> str | None:
        return self._send("wait", answered=True).get("run_id")

    @property
    def is_local(self) -> bool:
        """Whether artefacts stay on this machine."""
        return bool(self._send("wait", answered=True).get("is_local"))

    def fail(self) -> None:
        self._status = "FAILED"

    def params(self, params: Mapping[str, object]) -> None:
        self._send("record", params={key: str(value) for key, value in params.items()})

    def settings(self, settings: Record, **others: object) -> None:
        from adaptctl.records import flatten  # pydantic would hold up `start_tracking`

        self.params(dict(flatten(settings.model_dump())) | others)

    def tags(self, **tags: object) -> None:
        self._send("record", tags={key: str(value) for key, value in tags.items() if value is not None})

    def metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._send("record", metrics=dict(metrics), step=step, timestamp=int(time.time() * 1000))

    def artifacts(self, *files: Path) -> None:
        self._send("upload", answered=True, files=[str(file.resolve()) for file in files])

    def model_file(self, file: Path, name: str, model_id: str) -> None:
        """Kept once for each model, and only on this machine. `register` is how to send one elsewhere."""
        if self.is_local:
            self._send("upload_once", answered=True, file=str(file.resolve()), name=name, key=model_id)

    def revise(self, run_id: str | None, verdict: str, report: Path) -> None:
        """Give an earlier run the verdict that stands now."""
        if run_id:
            self._send("revise", answered=True, run_id=run_id, verdict=verdict, report=str(report.resolve()))


@contextmanager
def within(run_id: str | None) -> Iterator[None]:
    """Runs that start in here are parts of that one, and nest under it."""
    token = _whole.set(run_id)
    try:
        yield
    finally:
        _whole.reset(token)


@contextmanager
def tracked(stage: str, name: str, model_run_id: str | None = None, *, waits: bool = True) -> Iterator[Run]:
    """`model_run_id` is the run that made the model which this stage takes, and by default the parent."""
    run = Run()
    run._send("start", name=f"{stage} {name}", parent=_whole.get() or model_run_id)
    run.tags(stage=stage, model_run_id=model_run_id)
    try:
        yield run
    except BaseException as error:
        run._status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        raise
    finally:
        run._send("end", answered=waits, status=run._status)


def metric_name(number: int, name: str) -> str:
    """For a class or a node. MLflow takes few characters, so the number keeps names apart."""
    return f"{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:80]}"
