"""`predict` on a folder of images."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from scenes import read_rows

import adaptctl
from adaptctl.runtime.rows import write_csv


@pytest.fixture
def card(site_images, tmp_path):
    (tmp_path / "card/deep").mkdir(parents=True)
    shutil.copy(site_images / "ring/0.png", tmp_path / "card/a, é.png")
    (tmp_path / "card/b.jpg").touch()
    shutil.copy(site_images / "bar/0.png", tmp_path / "card/deep/c.png")
    return tmp_path / "card"


def test_an_unreadable_image_becomes_an_error_row(cli, site_onnx, card, tmp_path):
    assert cli("predict", site_onnx, card, "--out", tmp_path / "p.csv", "--json").json["errors"] == 1
    rows = read_rows(tmp_path / "p.csv")
    assert list(rows[0]) == ["path", "label", "score", "error"]
    assert [(row["path"], row["label"]) for row in rows] == [
        ("a, é.png", "ring"),
        ("b.jpg", ""),
        ("deep/c.png", "bar"),
    ]
    assert [bool(row["error"]) for row in rows] == [False, True, False]
    adaptctl.predict(site_onnx, card, tmp_path / "p.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    assert [line["score"] for line in lines] == [float(rows[0]["score"]), None, float(rows[2]["score"])]


def test_exit_codes_for_unreadable_images(cli, site_onnx, card, tmp_path):
    assert cli("predict", site_onnx, card, "--out", tmp_path / "a.csv", "--max-error-rate", 0.5).code == 0
    assert cli("predict", site_onnx, card, "--out", tmp_path / "b.csv", "--max-error-rate", 0.1).code == 1
    assert len(read_rows(tmp_path / "b.csv")) == 3
    assert cli("predict", site_onnx, card / "b.jpg", "--out", tmp_path / "c.csv").code == 2
    assert not list(tmp_path.glob("c.csv*"))


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    rows = [{"path": "=1+1.png", "label": "@SUM(A1)"}, {"path": "a.png", "label": "-1"}]
    write_csv(tmp_path / "p.csv", ("path", "label"), rows)
    assert (tmp_path / "p.csv").read_text() == "path,label\n./=1+1.png,'@SUM(A1)\na.png,-1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_unicode_passes_every_stage(source_model, site_images, site_onnx, tmp_path):
    images = shutil.copytree(site_images, tmp_path / "images")
    (images / "bar/0.png").rename(images / "bar" / os.fsdecode(b"caf\xe9.png"))
    assert adaptctl.prepare(images, tmp_path / "set").images == 120
    assert adaptctl.adapt(source_model, tmp_path / "set", tmp_path / "m").images == 120
    assert adaptctl.predict(site_onnx, images, tmp_path / "p.csv").errors == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_that_does_not_work_is_an_error(cli, site_onnx, site_images, tmp_path):
    outcome = cli("predict", site_onnx, site_images, "--out", tmp_path / "p.csv", "--device", "cuda")
    assert (outcome.code, "cannot use CUDA" in outcome.err) == (2, True)


def modules_imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "adaptctl", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines() if line.startswith("import time")}


def test_a_site_imports_neither_torch_nor_mlflow(site_onnx, site_images, tmp_path):
    predicting = modules_imported_by("predict", site_onnx, site_images, "--out", tmp_path / "p.csv")
    scoring = modules_imported_by("validate", site_onnx, site_images)
    assert "onnxruntime" in predicting & scoring
    assert not (predicting | scoring) & {"torch", "mlflow", "timm", "sklearn"}


def test_help_imports_nothing_heavy():
    imported = modules_imported_by("--help")
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "onnxruntime", "numpy", "pydantic", "PIL"}
