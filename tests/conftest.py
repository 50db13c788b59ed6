import json
import logging
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import sync_playwright
from scenes import TINY, write_scenes

import adaptctl
from adaptctl.commands.app import main
from adaptctl.tasks import exporting

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Tests never touch the user's own cache or runs."""
    home = tmp_path_factory.mktemp("home")
    os.environ["ADAPTCTL_HOME"] = str(home)
    os.environ["ADAPTCTL_CACHE"] = str(home / "cache")
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "ADAPTCTL_CACHE_GB"):
        os.environ.pop(name, None)
    return home


@pytest.fixture(scope="session", autouse=True)
def brief_exports():
    """Most tests export only to see that it works, and need no summary of 256 images."""
    exporting.MOST_IMAGES = 64


@pytest.fixture(autouse=True)
def tracked_only_where_read(request, monkeypatch):
    """Writing runs would take a tenth of the tests' time. A test that reads one asks for `mlflow_client`."""
    if "mlflow_client" not in request.fixturenames and request.path.parent.name not in ("e2e", "tracking"):
        monkeypatch.setattr("adaptctl.tracking.run.start_tracking", lambda: None)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    return tmp_path_factory.mktemp("stage")


@pytest.fixture(scope="session")
def source_images(stage):
    return write_scenes(stage / "source-images", per_class=40, seed=0)


@pytest.fixture(scope="session")
def site_images(stage):
    return write_scenes(stage / "site-images", per_class=40, seed=1, shifted=True)


@pytest.fixture(scope="session")
def domain_tree(stage):
    """domain/class/image, with three domains of unequal size."""
    for seed, (name, count) in enumerate({"day": 12, "dusk": 8, "fog": 10}.items()):
        write_scenes(stage / "cameras" / name, per_class=count, seed=10 + seed, shifted=name == "fog")
    return stage / "cameras"


@pytest.fixture(scope="session")
def source_model(stage, source_images):
    return adaptctl.train(source_images, stage / "source-model", profile="digits", settings=TINY).model


@pytest.fixture(scope="session")
def site_model(stage, source_model, site_images):
    out = stage / "site-model"
    return adaptctl.adapt(source_model, site_images, out, method="shot", guard=False, site_name="gate").model


@pytest.fixture(scope="session")
def site_onnx(stage, site_model):
    return adaptctl.export_onnx(site_model, stage / "site.onnx").file


@pytest.fixture(scope="session")
def mlflow_client(private_home, source_model):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{private_home / 'mlflow.db'}")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """The real entry point, in this process."""
    logger = logging.getLogger("adaptctl")
    for name in ("handlers", "level", "propagate"):
        monkeypatch.setattr(logger, name, [] if name == "handlers" else getattr(logger, name))

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["adaptctl", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run
