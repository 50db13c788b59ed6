import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import TINY

import adaptctl
from adaptctl.reports.feature_map import flat_map

MARKUP = '"><img src=x onerror=alert(1)>{{7*7}}'


def test_the_page_stands_alone_and_shows_every_part(browser, site_model, tmp_path):
    alone = Path(shutil.copy(site_model / "report.html", tmp_path))
    page, requests, errors = browser.new_page(viewport={"width": 400, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(alone.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not errors
    assert page.inner_text("h1") == "gate"
    stage = json.loads((site_model / "model.json").read_text())["lineage"][-1]
    assert page.inner_text("#verdict h2") == f"Verdict: {stage['verdict']}"
    assert page.locator("#verdict li").all_inner_texts() == stage["reasons"]
    assert {"Shift", "Estimated accuracy"} <= set(page.locator("#figures dt").all_inner_texts())
    assert page.locator("#shares > div").count() == 3
    assert page.locator("#map circle").count() == 2 * 120
    listed = len((site_model / "spot-check.csv").read_text().splitlines()) - 1
    assert (page.locator("#changed img").count(), page.locator("#uncertain img").count()) == (listed, 12)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_stay_text(browser, source_images, site_images, tmp_path):
    source = shutil.copytree(source_images, tmp_path / "source")
    (source / "ring").rename(source / MARKUP)
    shutil.copytree(site_images, tmp_path / "site" / MARKUP)
    adaptctl.train(source, tmp_path / "a", profile="digits", settings=TINY | {"train.epochs": 2})
    adaptctl.adapt(tmp_path / "a", tmp_path / "site", tmp_path / "b", site_name=MARKUP)
    page = browser.new_page()
    page.goto((tmp_path / "b/report.html").as_uri())
    assert page.inner_text("h1") == MARKUP
    assert MARKUP in page.inner_text("#shares")
    assert MARKUP in page.inner_text("#uncertain")
    assert page.locator("[onerror]").count() == 0


def logged_report(client, run_id, folder):
    folder.mkdir()
    return Path(client.download_artifacts(run_id, "report.html", str(folder))).read_text()


def test_a_local_store_gets_the_whole_report(mlflow_client, source_model, site_images, tmp_path):
    result = adaptctl.adapt(source_model, site_images, tmp_path / "m", settings={"steps": 2})
    assert logged_report(mlflow_client, result.run_id, tmp_path / "first") == result.report.read_text()
    adaptctl.decide(result.model, accept=True)
    assert "The user accepted" in logged_report(mlflow_client, result.run_id, tmp_path / "later")


@pytest.fixture
def server(tmp_path, private_home, source_model):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    store = shutil.copy(private_home / "mlflow.db", tmp_path)  # spares the server its slow migrations
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", f"sqlite:///{store}", "--artifacts-destination", tmp_path / "uploads"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert time.monotonic() < deadline
            assert process.poll() is None
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@pytest.mark.usefixtures("mlflow_client")
def test_a_server_gets_thumbnails_file_names_and_models_only_on_request(
    monkeypatch, server, source_model, site_images, tmp_path
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "remote")
    private = adaptctl.adapt(source_model, site_images, tmp_path / "a")
    shared = adaptctl.adapt(source_model, site_images, tmp_path / "b", upload_thumbnails=True)
    private_files, shared_files = (
        {
            file.name: file.read_text()
            for file in (tmp_path / "uploads").glob(f"*/{result.run_id}/artifacts/*")
        }
        for result in (private, shared)
    )
    assert "Verdict:" in private_files["report.html"]
    assert not [name for name, text in private_files.items() if "base64" in text or ".png" in text]
    assert "base64" in shared_files["report.html"]
    assert "base64" in (tmp_path / "a/report.html").read_text()

    damaged = shutil.copytree(site_images, tmp_path / "labelled")
    (damaged / "ring/kims-face.png").touch()
    file = adaptctl.export_onnx(private.model, tmp_path / "m.onnx").file
    adaptctl.validate(file, damaged, out=tmp_path / "scores")
    sent = {path.name: path.read_bytes() for path in (tmp_path / "uploads").rglob("*.*")}
    assert (json.loads(sent["scores.json"])["unreadable"], "m.onnx" in sent) == (1, False)
    assert "kims-face" in (tmp_path / "scores/scores.json").read_text()


def test_the_map_keeps_clumps_apart():
    torch.manual_seed(0)
    clump = torch.arange(200) % 10
    points = torch.tensor(flat_map((torch.randn(10, 32)[clump] + 0.4 * torch.randn(200, 32)).numpy()))
    nearest = torch.cdist(points, points).fill_diagonal_(9).argmin(dim=1)
    assert (clump[nearest] == clump).all()
    assert np.isfinite(flat_map(np.ones((2, 4), np.float32))).all()
