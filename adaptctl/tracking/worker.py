"""The process that talks to MLflow. It takes JSON lines on stdin, and answers those that ask on stdout."""

import functools
import json
import os
import queue
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from adaptctl.hardware import collect_garbage_seldom
from adaptctl.tracking.store import Store, without_secrets


@functools.cache
def _client() -> Any:
    return Store.chosen().open()[0]


class RecordedRun:
    def __init__(self) -> None:
        self.run_id: str | None = None
        self.error: str | None = None
        self.is_local = False

    def start(self, name: str, parent: str | None) -> None:
        self.client = _client()
        self.experiment_id = experiment_id = Store.chosen().experiment_in(
            self.client
        )  # it may have been deleted
        from mlflow.exceptions import MlflowException

        tags = {}
        with suppress(MlflowException):  # the model may come from another store
            if parent and self.client.get_run(parent).info.experiment_id == experiment_id:
                tags["mlflow.parentRunId"] = parent
        created = self.client.create_run(experiment_id, run_name=name, tags=tags).info
        self.run_id, self.is_local = (
            created.run_id,
            Store.chosen().is_local and created.artifact_uri.startswith("file:"),
        )

    def record(self, step: int = 0, timestamp: int = 0, **kinds: dict[str, Any]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self.client.log_batch(
            str(self.run_id),
            metrics=[Metric(key, value, timestamp, step) for key, value in kinds.get("metrics", {}).items()],
            params=[Param(key, value) for key, value in kinds.get("params", {}).items()],
            tags=[RunTag(key, value) for key, value in kinds.get("tags", {}).items()],
        )

    def upload(self, files: list[str]) -> None:
        for file in files:
            self.client.log_artifact(str(self.run_id), file)

    def upload_once(self, file: str, name: str, key: str) -> None:
        query = f"tags.holds_file = '{key}'"
        if earlier := self.client.search_runs([self.experiment_id], query, max_results=1):
            self.record(tags={"file_run_id": earlier[0].info.run_id})
        else:
            with tempfile.TemporaryDirectory() as scratch:  # an artefact has the name of its file
                self.upload([shutil.copy(file, str(Path(scratch, name)))])
            self.record(tags={"holds_file": key})

    def revise(self, run_id: str, verdict: str, report: str) -> None:
        from mlflow.exceptions import MlflowException

        with suppress(MlflowException):  # the model may come from another store
            earlier = self.client.get_run(run_id)
            if "first_verdict" not in earlier.data.tags:
                self.client.set_tag(run_id, "first_verdict", earlier.data.tags.get("verdict"))
            self.client.set_tag(run_id, "verdict", verdict)
            if self.is_local and earlier.info.artifact_uri.startswith("file:") and Path(report).is_file():
                self.client.log_artifact(run_id, report)

    def end(self, status: str) -> None:
        if self.run_id:
            self.client.set_terminated(self.run_id, status)

    def wait(self) -> None:
        """Its answer shows that everything sent before it is done."""

    def perform(self, action: str, arguments: dict[str, Any]) -> None:
        if self.error and action != "end":
            return
        try:
            getattr(self, action)(**arguments)
        except Exception as error:  # each kind of store has its own exceptions
            self.error = self.error or without_secrets(str(error))[:300]


def serve() -> None:
    collect_garbage_seldom()
    # MLflow works without these, and where they are installed they take a third of its start.
    sys.modules.update(dict.fromkeys(("pandas", "pyarrow", "scipy"), None))  # type: ignore[arg-type]
    answers, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links to its runs
    requests: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read_requests() -> None:
        # On its own thread, so that a slow store never fills the pipe and blocks training.
        for line in sys.stdin:
            if line.endswith("\n"):
                requests.put(line)
        requests.put(None)

    threading.Thread(target=read_requests, daemon=True).start()
    with suppress(ImportError):  # the first run reports it
        import mlflow  # noqa: F401
    runs: dict[str, RecordedRun] = {}
    for request in map(json.loads, iter(requests.get, None)):
        run = runs.setdefault(request["run"], RecordedRun())
        run.perform(request["action"], request["arguments"])
        if request["action"] == "end":
            del runs[request["run"]]
        if ticket := request["ticket"]:
            answer = {"ticket": ticket, "run_id": run.run_id, "is_local": run.is_local, "error": run.error}
            with suppress(BrokenPipeError):
                print(json.dumps(answer), file=answers, flush=True)
    for run in runs.values():
        run.perform("end", {"status": "KILLED"})
    os._exit(0)  # everything is committed, and the parent is waiting: skip MLflow's slow teardown


if __name__ == "__main__":
    serve()
