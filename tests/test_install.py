"""The installed package, away from the checkout. Its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SOURCES = ("adaptctl", "profiles", "pyproject.toml", "README.md", "LICENSE")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def package_files(root):
    return {path.relative_to(root) for path in root.rglob("*.*") if path.suffix != ".pyc"}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    for name in SOURCES:
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(
            CHECKOUT / name, tmp_path / "project" / name
        )
    return tmp_path / "project"


def install(requirement, environment):
    venv.create(environment)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(environment)}))
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "--no-deps",
        requirement,
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    expected = package_files(CHECKOUT / "adaptctl") | {
        "profiles" / p for p in package_files(CHECKOUT / "profiles")
    }
    assert package_files(packages / "adaptctl") == expected
    return environment / "bin"


def test_a_built_wheel_runs_the_demo(project, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", project)
    programs = install(next(project.glob("dist/*.whl")), tmp_path / "env")
    shutil.rmtree(project)
    result = json.loads(
        run(programs / "adaptctl", "demo", "--json", cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    )
    assert result["verdict"] == "accept"
    assert result["accuracy_after"] > result["accuracy_before"] + 0.2
    assert (tmp_path / result["onnx"]).is_file()
    assert "adaptctl export site-model" in (tmp_path / result["commands"]).read_text()


def test_an_install_from_git_runs_the_main_job(project, source_images, site_images, tmp_path):
    for arguments in (
        ("init",),
        ("add", "."),
        ("-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-mt"),
    ):
        run("git", *arguments, cwd=project)
    program = install(f"git+{project.as_uri()}", tmp_path / "env") / "adaptctl"
    run(
        program,
        "train",
        source_images,
        "--out",
        "a",
        "--profile",
        "digits",
        "--set",
        "epochs=2",
        cwd=tmp_path,
    )
    run(program, "adapt", "a", site_images, "--out", "b", "--set", "epochs=2", cwd=tmp_path)
    run(program, "export", "b", "--out", "b.onnx", cwd=tmp_path)
    run(program, "predict", "b.onnx", site_images, "--out", "b.csv", cwd=tmp_path)
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 121
