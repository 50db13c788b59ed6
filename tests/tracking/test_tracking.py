import json
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from scenes import TINY

import adaptctl
from adaptctl.tracking.run import tracked
from adaptctl.tracking.store import Store


def test_each_stage_is_a_run_linked_to_the_run_that_made_its_model(
    mlflow_client, site_onnx, site_model, site_images
):
    lineage = adaptctl.OnnxClassifier(site_onnx).description.lineage
    train, adapt, export = (mlflow_client.get_run(stage.run_id) for stage in lineage)
    scored = adaptctl.validate(site_model, site_images)
    validate = mlflow_client.get_run(scored.run_id)
    expected_artifacts = {
        "train": "model.json",
        "adapt": "model.json",
        "validate": "confusion.png",
    }
    for run, parent in ((train, None), (adapt, train), (export, adapt), (validate, adapt)):
        assert run.info.status == "FINISHED"
        assert run.data.params["model.backbone"] == "lenet"
        assert len(run.data.tags["data_fingerprint"]) == 64
        assert run.data.tags.get("mlflow.parentRunId") == (parent and parent.info.run_id)
        names = [file.path for file in mlflow_client.list_artifacts(run.info.run_id)]
        assert run is export or expected_artifacts[run.data.tags["stage"]] in names
    assert adapt.data.tags["site_name"] == "gate"
    assert validate.data.metrics["accuracy"] == scored.accuracy
    steps = [point.step for point in mlflow_client.get_metric_history(adapt.info.run_id, "loss/entropy")]
    assert steps == list(range(1, 17))
    assert not {"mlruns", "mlflow.db"} & {path.name for path in Path.cwd().iterdir()}


def test_the_tracking_address_can_be_overridden(monkeypatch, source_model, tmp_path):
    from mlflow import MlflowClient

    address = f"sqlite:///{tmp_path / 'team.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    run_id = adaptctl.validate(source_model).run_id
    tags = MlflowClient(address).get_run(run_id).data.tags
    assert (
        tags["model_run_id"] == json.loads((source_model / "model.json").read_text())["lineage"][0]["run_id"]
    )


def test_a_store_that_is_down_costs_one_warning_and_no_secret(cli, monkeypatch, source_images, tmp_path):
    with socket.socket() as closed:  # bound but not listening, so it refuses
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        settings = [f"--set={key}={value}" for key, value in (TINY | {"train.epochs": 1}).items()]
        outcome = cli(
            "train", source_images, "--out", tmp_path / "m", "--profile", "digits", *settings, "--json"
        )
    assert outcome.json["run_id"] is None
    assert outcome.err.count("MLflow tracking failed") == 1
    assert "hunter2" not in outcome.err
    assert "loss/cross_entropy" in (tmp_path / "m/metrics.jsonl").read_text()


def test_an_interrupted_call_does_not_give_later_runs_its_answer(monkeypatch, mlflow_client):
    def interrupt():
        raise KeyboardInterrupt

    with tracked("train", "first") as first, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(first._worker._process, "stdout", SimpleNamespace(readline=interrupt))
        _ = first.id
    with tracked("train", "second") as second:
        assert mlflow_client.get_run(second.id).info.run_name == "train second"


def test_the_store_holds_each_model_once(mlflow_client, private_home, site_onnx, site_model, tmp_path):
    def copies():
        return len(list((private_home / "artifacts").rglob("*.onnx")))

    before, again = copies(), adaptctl.export_onnx(site_model, tmp_path / "again.onnx")
    holder = mlflow_client.get_run(again.run_id).data.tags["file_run_id"]
    [kept] = mlflow_client.list_artifacts(holder)
    assert (
        adaptctl.Predictor(mlflow_client.download_artifacts(holder, kept.path, tmp_path)).model_id
        == again.model_id
    )
    assert [adaptctl.register(again.file, "twice").version for _ in range(2)] == [1, 2]
    assert copies() == before + 1


def test_recording_goes_on_after_the_experiment_is_deleted(monkeypatch, mlflow_client, source_model):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "tidied")
    first = adaptctl.validate(source_model).run_id
    mlflow_client.delete_experiment(mlflow_client.get_run(first).info.experiment_id)
    second = adaptctl.validate(source_model).run_id
    assert [run.run_id for run in adaptctl.compare().runs] == [second]


def test_the_users_own_registry_is_used(monkeypatch, mlflow_client, private_home, site_onnx, tmp_path):
    from mlflow import MlflowClient

    registry = f"sqlite:///{shutil.copy(private_home / 'mlflow.db', tmp_path)}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    adaptctl.register(site_onnx, "apart")
    assert adaptctl.fetch("apart", tmp_path / "m.onnx").file.read_bytes() == site_onnx.read_bytes()
    assert MlflowClient(registry, registry).search_registered_models("name = 'apart'")
    assert not mlflow_client.search_registered_models("name = 'apart'")


def test_every_database_keeps_artefacts_in_the_home_folder():
    addresses = (
        "sqlite:///a.db",
        "postgresql://h/d",
        "postgresql+psycopg2://h/d",
        "mysql+pymysql://h/d",
        "https://h",
    )
    assert [Store(Path(), address, "").is_database for address in addresses] == [True] * 4 + [False]
