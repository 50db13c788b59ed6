"""What a release wrote must open in every later one. Never regenerate a sample; add one for a new version."""

import os
import shutil
from pathlib import Path

import pytest
from fleets import Fleet, labels_in
from places import SAMPLE
from scenes import contents, read_rows, write_scenes

import adaptctl
from adaptctl.data.manifest import Manifest, read_manifest
from adaptctl.tasks.table import open_model


def test_a_version_1_model_predicts_as_it_did_and_can_be_worked_on(tmp_path):
    images = SAMPLE / "images"
    model = shutil.copytree(SAMPLE / "model", tmp_path / "model")
    for file in (
        SAMPLE / "model.onnx",
        adaptctl.export_onnx(model, tmp_path / "again.onnx", images=images).file,
    ):
        [prediction] = adaptctl.OnnxClassifier(file).predict([images / "ring/0.png"])
        assert (prediction.label, prediction.score) == ("ring", pytest.approx(0.61149, abs=1e-4))
    assert adaptctl.validate(model, images).source is not None
    assert adaptctl.decide(model, keep_source=True).deployed == "source"
    assert (
        adaptctl.adapt(model, images, tmp_path / "adapted", settings={"epochs": 1}).evidence["shift"]
        is not None
    )


def test_a_version_1_data_set_keeps_its_fingerprint():
    manifest = Manifest.read(SAMPLE / "dataset/dataset.json")
    assert (manifest.classes, manifest.fingerprint[:16]) == (["bar", "cross", "ring"], "6ef8b217240f24ed")


def test_a_version_1_detector_finds_what_it_did_and_can_be_worked_on(tmp_path):
    model, scenes = SAMPLE / "detector", SAMPLE / "scenes"
    again = adaptctl.export_onnx(model, tmp_path / "again.onnx", images=scenes).file
    for file in (SAMPLE / "detector.onnx", again):
        [found] = adaptctl.OnnxDetector(file).detect([scenes / "images/001.png"])
        assert [*found.boxes_xyxy[0], found.scores[0]] == pytest.approx(
            [0.0, 72.179, 22.285, 95.826, 0.374], abs=0.01
        )
    assert adaptctl.validate(model, scenes).source is not None
    assert adaptctl.adapt(model, scenes, tmp_path / "adapted", settings={"steps": 1}).images == 3
    manifest = read_manifest(model / "source-data.json")
    assert (manifest.classes, manifest.fingerprint[:16]) == (["ring", "square"], "c852e4dbf1ff72f1")


def test_a_version_1_pack_still_fits_its_model(tmp_path):
    options = {"method": "adda", "features": SAMPLE / "features.pack", "settings": {"steps": 1}}
    assert (
        adaptctl.adapt(SAMPLE / "model", SAMPLE / "images", tmp_path / "adapted", **options).method == "adda"
    )


def two_domains(folder):
    """What the sample sweep and gate were made on."""
    for domain in ("a", "b"):
        shutil.copytree(SAMPLE / "images", folder / "set" / domain)


def test_a_version_1_sweep_gives_its_table_and_its_model_and_grows(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    two_domains(tmp_path)
    shutil.copy(SAMPLE / "trunk.safetensors", tmp_path)
    sweep = shutil.copytree(SAMPLE / "sweep", tmp_path / "sweep")
    assert adaptctl.results(sweep).tables[0].rows["ERM"][1].mean == 0.4
    assert adaptctl.pick(sweep, "picked", data_dir=".").test_accuracy == 0.4
    settings = {
        "backbone": "lenet",
        "weights": "trunk.safetensors",
        "size": 28,
        "int8_features": False,
        "steps": 2,
    }
    grown = adaptctl.sweep("set", sweep, algorithms=["ERM"], draws=1, trials=1, settings=settings)
    assert (grown.done_before, grown.ran) == (1, 1)


def test_a_version_1_gate_baseline_still_judges(tmp_path):
    two_domains(tmp_path)
    shutil.copytree(SAMPLE / "model", tmp_path / "model")
    shutil.copytree(SAMPLE / "gate", tmp_path, dirs_exist_ok=True)
    [check] = adaptctl.gate(tmp_path / "gate.yaml").checks
    assert (check.passed, check.value) == (True, check.baseline)


def test_a_version_1_rollout_and_daily_loop_go_on_where_they_were(tmp_path):
    site = shutil.copytree(SAMPLE / "images", tmp_path / "sites/gate")
    for file in site.rglob("*.png"):
        os.utime(file, (0, 0))
    fleet, daily = (shutil.copytree(SAMPLE / name, tmp_path / name) for name in ("fleet", "daily"))
    assert [one.action for one in adaptctl.rollout(SAMPLE / "model", site.parent, fleet).sites] == [
        "unchanged"
    ]
    shutil.copy(site / "ring/0.png", site / "new.png")
    result = adaptctl.predict(fleet, site.parent, daily)
    assert ([file.name for file in result.files], result.images) == (["predictions-000002.csv"], 1)


@pytest.mark.parametrize(
    ("file", "call"),
    [
        ("sweep/sweep.json", lambda: adaptctl.results("sweep")),
        ("gate/gate.baseline.json", lambda: adaptctl.gate("gate/gate.yaml")),
        ("fleet/rollout.json", lambda: adaptctl.rollout(SAMPLE / "model", SAMPLE / "images", "fleet")),
        ("fleet/rollout.json", lambda: adaptctl.predict("fleet", SAMPLE / "images", "daily")),
        ("daily/predictions.json", lambda: adaptctl.predict(SAMPLE / "fleet", SAMPLE / "images", "daily")),
        ("dataset/dataset.json", lambda: adaptctl.train("dataset", "out")),
    ],
)
def test_a_newer_version_is_refused(monkeypatch, tmp_path, file, call):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE / Path(file).parent, Path(file).parent)
    Path(file).write_text(Path(file).read_text().replace('"format_version": 1', '"format_version": 2', 1))
    with pytest.raises(adaptctl.InputError, match="Upgrade adaptctl"):
        call()


@pytest.fixture
def months(tmp_path):
    """One site was rolled back, one has the user's own file, and one a decision that no rollout has seen."""
    fleet = Fleet(tmp_path, SAMPLE / "fleet-source")
    shutil.copytree(SAMPLE / "fleet-over-months", fleet.out)
    for name in ("rolled-back", "own-file", "undecided"):
        shutil.copytree(SAMPLE / "images", fleet.cameras / name)
    return fleet


def test_a_version_1_fleet_migrates_whole(months):
    source, adapted, before = "055ad4b4ffd1", "0fb0e13910aa", contents(months.out / "sites")
    assert list(months.run_daily()[0].failed) == ["undecided"]
    models = adaptctl.history(months.out, "rolled-back").models
    assert [(one.model_id, one.deployed) for one in models] == [(adapted, False), (source, True)]
    assert before.items() <= contents(months.out / "sites").items()
    assert (
        adaptctl.deploy(months.out, "rolled-back", "previous").model_id
        == months.in_use("rolled-back")
        == adapted
    )
    assert {
        row["site"]: (row["verdict"], row["pinned"]) for row in read_rows(months.out / "summary.csv")
    } == {
        "broken": ("failed", "False"),
        "own-file": ("keep-source", "True"),
        "rolled-back": ("accept", "True"),
        "undecided": ("review", "False"),
    }

    options = {"method": "shot", "guard": False, "settings": {"trainable": "head", "epochs": 30, "lr": 0.3}}
    result = adaptctl.rollout(months.source, months.cameras, months.out, **options)
    assert {one.site: (one.action, one.deployed) for one in result.sites} == {
        "own-file": ("unchanged", "source"),
        "rolled-back": ("exported", "candidate"),
        "undecided": ("exported", "source"),
    }
    assert labels_in(months.out / "sites/undecided/labels.csv") == {
        "ring/0.png": "ring",
        "ring/1.png": "ring",
    }
    assert months.run_daily()[0].images == 6

    for site in months.cameras.iterdir():
        write_scenes(site / "later", per_class=1)
    kept = {one.site: one.model_id for one in result.sites}
    result = adaptctl.rollout(months.source, months.cameras, months.out, **options)
    assert {one.site: one.model_id for one in result.sites if one.action == "adapted"} == kept


def test_a_version_1_spot_check_and_report_take_a_decision(months):
    model = months.out / "sites/undecided/model"
    assert adaptctl.decide(model, labels=model / "spot-check.csv").labelled == 2
    assert adaptctl.decide(model, accept=True).model_id == months.in_use("undecided") == "0fb0e13910aa"
    assert "<h2>Verdict: accept</h2>" in (model / "report.html").read_text()


def test_a_version_1_model_keeps_its_stretch_beside_a_newer_source(tmp_path):
    """The same weights, as `train` writes them now, meet the old model as the one in use."""
    old, images = open_model(SAMPLE / "model"), SAMPLE / "images"
    new = shutil.copytree(old.path, tmp_path / "new")
    robust = old.description.preprocessing.replace(stretch="robust")
    old.description.replace(preprocessing=robust, deployed="source").write(new / "model.json")
    site = adaptctl.adapt(new, images, tmp_path / "site", current=old.path, settings={"epochs": 1}).model
    assert open_model(site).weights("current").preprocessing.stretch == "min-max"
    for choice, way in (({"keep_source": True}, "min-max"), ({"accept": True}, "robust")):
        adaptctl.decide(site, **choice)
        exported = adaptctl.export_onnx(site, tmp_path / f"{way}.onnx")
        assert adaptctl.OnnxClassifier(exported.file).description.preprocessing.stretch == way
        assert open_model(site).ids("current").model == old.model_id != open_model(site).ids("source").model
