"""Put an exported file in MLflow's model registry."""

import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from adaptctl.errors import InputError
from adaptctl.records import StrPath, file_digest
from adaptctl.runtime.model_file import open_model_file
from adaptctl.tracking.store import Store, without_secrets

NAME = re.compile(r"[^/:@'\"%\\]{1,200}")
FOLDER, FILE = "model", "model.onnx"


@dataclass(frozen=True)
class Registered:
    name: str
    version: int
    uri: str
    file: Path
    tracking_uri: str
    """What MLFLOW_TRACKING_URI must be for MLflow's own tools to find it."""


def register(file: StrPath, name: str, *, alias: str | None = None) -> Registered:
    """A new version of `name`, with MLflow's ONNX flavour."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"'{name}' cannot name a registered model. Leave out / : @ % quotes and backslashes."
        )
    path, _, description = opened = open_model_file(file, "cpu")
    from mlflow.exceptions import MlflowException

    tags = {"site_name": description.site_name, "model_id": opened.model_id, "task": description.task}
    tags = {key: value for key, value in tags.items() if value}
    tags["sha256"], store = file_digest(path), Store.chosen()
    with store.used() as (client, experiment):
        same = (
            f"tags.stage = 'register' and tags.sha256 = '{tags['sha256']}' and attributes.status = 'FINISHED'"
        )
        if earlier := client.search_runs([experiment], same, max_results=1):  # one copy serves every version
            run = earlier[0].info
        else:
            made_by = {"model_run_id": description.run_id} if description.run_id else {}
            run = client.create_run(
                experiment, run_name=f"register {name}", tags=tags | made_by | {"stage": "register"}
            ).info
            with tempfile.TemporaryDirectory() as scratch:
                _save_for_serving(path, Path(scratch, FOLDER))
                client.log_artifacts(run.run_id, scratch)
            client.set_terminated(run.run_id)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        version = client.create_model_version(name, f"{run.artifact_uri}/{FOLDER}", run.run_id, tags).version
        if alias:
            client.set_registered_model_alias(name, alias, version)
    return Registered(name, int(version), f"models:/{name}/{version}", path, without_secrets(store.address))


def _save_for_serving(file: Path, folder: Path) -> None:
    """Without a signature, MLflow's server cannot tell that a request's numbers are uint8 pixels."""
    import mlflow.onnx
    import onnx
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    def schema(values: Iterable[onnx.ValueInfoProto]) -> Schema:
        return Schema(
            [
                TensorSpec(
                    onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
                    [side.dim_value or -1 for side in tensor.shape.dim],
                    value.name,
                )
                for value in values
                for tensor in [value.type.tensor_type]
            ]
        )

    model = onnx.load(file, load_external_data=False)
    mlflow.onnx.save_model(
        model,
        folder,
        signature=ModelSignature(schema(model.graph.input), schema(model.graph.output)),
        pip_requirements=["onnx", "onnxruntime"],
        save_as_external_data=False,
    )
