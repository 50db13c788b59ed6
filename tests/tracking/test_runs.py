"""`compare`, the registry and MLflow's UI."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from places import CHECKOUT

import adaptctl
from adaptctl.data.images import load_pixels

SITE = 'o\'hare "north" 100%'


@pytest.fixture(scope="module")
def two_runs(stage, source_model, site_images):
    runs = [
        adaptctl.adapt(
            source_model,
            site_images,
            stage / f"compared-{method}",
            method=method,
            site_name=SITE,
            settings={"steps": steps},
        )
        for method, steps in (("shot", 2), ("aad", 3))
    ]
    adaptctl.validate(runs[0].model, site_images)
    return runs


def test_compare_shows_what_differs(cli, two_runs):
    newer, older = cli("compare", "--site", SITE, "--stage", "adapt", "--json").json["runs"]
    assert newer["settings"] == {"adapt.steps": "3", "method": "aad"}
    assert "validated/accuracy" in older["metrics"].keys() - newer["metrics"].keys()
    assert [run.run_id for run in adaptctl.compare(site=SITE, method="SHOT").runs] == [two_runs[0].run_id]
    assert ["adapt.steps", "3", "2"] in map(
        str.split, cli("compare", *(run.run_id[:8] for run in two_runs)).out.splitlines()
    )
    assert cli("compare", "--tag", "site_name=x' or 1=1").out == "No run matches.\n"


def test_a_registered_file_loads_again(cli, site_onnx, site_images, tmp_path):
    assert cli("register", site_onnx, "yard", "--alias", "live", "--json").json["version"] == 1
    assert adaptctl.register(site_onnx, "yard").uri == "models:/yard/2"
    for reference, version in (("yard", 2), ("models:/yard/1", 1), ("yard@live", 1)):
        assert adaptctl.fetch(reference, tmp_path / "m.onnx", force=True).version == version
    image = [site_images / "ring/0.png"]
    assert list(adaptctl.OnnxClassifier(tmp_path / "m.onnx").predict(image)) == list(
        adaptctl.OnnxClassifier(site_onnx).predict(image)
    )
    assert cli("fetch", "nobody", "--out", tmp_path / "n.onnx").code == 2


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def test_mlflows_own_server_and_the_docs_example_run_a_registered_model(site_onnx, site_images, tmp_path):
    registered, port = adaptctl.register(site_onnx, "served", alias="live"), free_port()
    classifier, image = adaptctl.OnnxClassifier(site_onnx), site_images / "ring/0.png"
    pixels = load_pixels(image, classifier.description.preprocessing)[None]
    # The server starts uvicorn from PATH.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": registered.tracking_uri, "PATH": path}
    command = f"mlflow models serve -m models:/served@live --env-manager local --port {port}"
    server = subprocess.Popen(
        [sys.executable, "-m", *command.split()], cwd=tmp_path, env=environment, start_new_session=True
    )
    try:
        page = (CHECKOUT / "docs/tracking.md").read_text()
        example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1].replace('"gate"', '"loaded"')
        shutil.copy(site_onnx, tmp_path / "gate.onnx")
        printed = subprocess.run(
            [sys.executable, "-c", example.replace("224", "28")], cwd=tmp_path, capture_output=True, text=True
        )
        assert "(1, 3)" in printed.stdout, printed.stderr
        deadline = time.monotonic() + 120
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        connection = http.client.HTTPConnection("127.0.0.1", port)
        body = json.dumps({"inputs": {"pixels": pixels.tolist()}})
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse())
    finally:
        os.killpg(server.pid, 9)
        server.wait()
    np.testing.assert_allclose(
        answer["predictions"]["probabilities"], list(classifier.probabilities([image])), atol=1e-5
    )


def test_lineage_curves_and_the_report_are_found_in_the_ui(browser, two_runs, source_model):
    port = free_port()
    with adaptctl.ui(port) as address:
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1", "blob:", "data:")),
            lambda route: route.abort(),
        )
        page.goto(f"{address}/{two_runs[0].run_id}")
        page.get_by_role("link", name=f"train {source_model.name}").first.wait_for()  # its parent
        page.goto(f"{address}/{two_runs[0].run_id}/model-metrics")
        page.get_by_text("evidence").first.wait_for()
        page.goto(f"{address}/{two_runs[0].run_id}/artifacts/report.html")
        page.frame_locator("iframe").get_by_text("Verdict:").wait_for()
        page.close()
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
