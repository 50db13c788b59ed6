"""Where runs are kept. Only `Store.open` imports MLflow."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock
from platformdirs import user_data_path

from adaptctl.errors import AdaptctlError, InputError

if TYPE_CHECKING:
    from mlflow import MlflowClient

SECRET = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=[?&;])([^=&\s'\"]+=)[^&\s'\"]+")


def without_secrets(text: str) -> str:
    """Hides the user, the password and the query's values in any address, also where a library
    repeats them.
    """
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if password := re.search(r"://[^:/]*:(.+)@", os.environ.get(variable, "")):  # it may hold a slash
            text = text.replace(password[1], "***")
    return SECRET.sub(lambda found: f"{found[1] or ''}***", text)


@dataclass(frozen=True)
class Store:
    home: Path
    address: str
    experiment: str

    @classmethod
    def chosen(cls) -> Self:
        home = Path(os.environ.get("ADAPTCTL_HOME") or user_data_path("adaptctl")).resolve()
        address = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home / 'mlflow.db'}"
        return cls(home, address, os.environ.get("MLFLOW_EXPERIMENT_NAME", "adaptctl"))

    @property
    def is_database(self) -> bool:
        return re.match(r"(sqlite|postgresql|mysql|mssql)[:+]", self.address) is not None

    @property
    def is_local(self) -> bool:
        return self.address.startswith("sqlite")

    def open(self) -> tuple[MlflowClient, str]:
        """A client, and the experiment's id."""
        # An outage should cost seconds; MLflow's own defaults retry for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        from mlflow import MlflowClient

        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / "mlflow.lock"):  # parallel runs race to create the store
            client = MlflowClient(self.address)
        return client, self.experiment_in(client)

    def experiment_in(self, client: MlflowClient) -> str:
        # A server chooses its own place for artefacts; a database would put them in the current folder.
        artifacts = (self.home / "artifacts").as_uri() if self.is_database else None
        with FileLock(self.home / "mlflow.lock"):
            # A deleted experiment keeps its name, and restoring it would bring back the deleted runs.
            name, later = self.experiment, count(2)
            while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
                name = f"{self.experiment} ({next(later)})"
            return found.experiment_id if found else client.create_experiment(name, artifacts)

    @contextmanager
    def used(self) -> Iterator[tuple[MlflowClient, str]]:
        """For a command whose whole work is with the store, so that the store's failure is its own."""
        try:
            yield self.open()
        except AdaptctlError, ModuleNotFoundError:
            raise
        except Exception as error:  # each kind of store has its own exceptions
            raise InputError(without_secrets(f"MLflow at {self.address}: {error}")[:500]) from None
