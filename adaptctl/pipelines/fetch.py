"""An exported file from MLflow's model registry."""

import re
import shutil
import tempfile
from pathlib import Path

from adaptctl.artifacts.description import ONNX_START
from adaptctl.errors import InputError
from adaptctl.outputs import Output
from adaptctl.pipelines.register import FILE, NAME, Registered
from adaptctl.records import StrPath
from adaptctl.runtime.model_file import open_model_file
from adaptctl.tracking.store import Store, without_secrets

REFERENCE = re.compile(rf"(?:models:/)?({NAME.pattern})(?:/(\d+|latest)|@([\w-]+))?")


def fetch(reference: str, out: StrPath, *, force: bool = False) -> Registered:
    """`reference` is `NAME` for the newest version, `NAME/3` or `NAME@alias`, with or without `models:/`."""
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f"'{reference}' names no registered model. Write NAME, NAME/VERSION or NAME@ALIAS.")
    name, number, alias = parts.groups()
    output, store = Output(Path(out), force, start=ONNX_START), Store.chosen()
    from mlflow.artifacts import download_artifacts

    with store.used() as (client, _), output.staged() as work, tempfile.TemporaryDirectory() as scratch:
        if alias or not (number or "").isdigit():
            number = client.get_model_version_by_alias(name, alias or "latest").version
        address = client.get_model_version_download_uri(name, str(number))
        shutil.move(
            download_artifacts(f"{address}/{FILE}", dst_path=scratch, tracking_uri=store.address), work.result
        )
        open_model_file(work.result, "cpu")
    return Registered(
        name, int(number), f"models:/{name}/{number}", output.path, without_secrets(store.address)
    )
