"""The installed package, away from the checkout. Its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from places import CHECKOUT, SAMPLE
from scenes import TINY_FROZEN

import adaptctl

SOURCES = ("adaptctl", "profiles", "pyproject.toml", "README.md", "LICENSE")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    assert "leaked" not in done.stderr  # a library's complaint at the exit
    return done.stdout


def package_files(root):
    return {path.relative_to(root) for path in root.rglob("*.*") if path.suffix != ".pyc"}


def copy(name, folder):
    (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, folder / name)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    for name in SOURCES:
        copy(name, tmp_path / "project")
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
    assert result["accuracy_after"] > result["accuracy_before"] + 0.05
    assert (tmp_path / result["onnx"]).is_file()
    assert "adaptctl export site-model" in (tmp_path / result["commands"]).read_text()


def test_an_install_from_git_has_its_profiles_and_predicts(project, site_onnx, site_images, tmp_path):
    for arguments in (
        ("init",),
        ("add", "."),
        ("-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-mt"),
    ):
        run("git", *arguments, cwd=project)
    program = install(f"git+{project.as_uri()}", tmp_path / "env") / "adaptctl"
    run(program, "prepare", site_images, "--out", "set", "--profile", "digits", cwd=tmp_path)
    run(program, "predict", site_onnx, "set", "--out", "b.csv", cwd=tmp_path)
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 121


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    """Nothing is borrowed here. It installs from the files that a container's build is given."""
    project = tmp_path_factory.mktemp("project")
    given = [
        line[1:] for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if line.startswith("!")
    ]
    for name in given:
        (project / name).parent.mkdir(exist_ok=True)
        copy(name, project)
    assert set(SOURCES) <= set(given)
    environment = tmp_path_factory.mktemp("slim")
    run(project / "scripts/install-slim", environment, env=os.environ | {"PYTHON": sys._base_executable})
    return environment / "bin/adaptctl"


def test_a_slim_install_is_under_400_megabytes(slim):
    assert sum(file.lstat().st_size for file in slim.parents[1].rglob("*")) < 400e6


def test_a_slim_install_adapts_an_onnx_file_as_the_full_one_does(slim, source_images, site_images, tmp_path):
    def ask(*words):
        own = os.environ | {"ADAPTCTL_CACHE": str(tmp_path / "cache")}
        return json.loads(run(slim, *words, "--json", cwd=tmp_path, env=own))

    source = adaptctl.train(source_images, tmp_path / "source", settings=TINY_FROZEN).model
    file = adaptctl.export_onnx(source, tmp_path / "source.onnx").file
    in_full, in_slim = (
        adaptctl.adapt(source, site_images, tmp_path / "full"),
        ask("adapt", file, site_images, "--out", "site"),
    )
    assert (in_slim["verdict"], in_slim["run_id"]) == (in_full.verdict, None)
    assert in_slim["evidence"] == pytest.approx(in_full.evidence, abs=1e-3)
    assert "Map of the features" in (tmp_path / in_slim["report"]).read_text()
    assert ask("decide", "site", "--accept")["deployed"] == "candidate"
    adaptctl.decide(in_full.model, accept=True)
    assert ask("export", "site", "--out", "site.onnx")["drift_images"] == 120
    assert (
        ask("validate", "site.onnx", site_images)["confusion"]
        == adaptctl.validate(in_full.model, site_images).confusion
    )
    assert ask("export", file, "--out", "half.onnx", "--fp16")["precision"] == "fp16"

    shutil.copytree(site_images, tmp_path / "cameras/gate")
    [site] = ask("rollout", file, "cameras", "--out", "fleet", "--no-guard")["sites"]
    source_id = ask("deploy", "fleet", "gate", "source")["model_id"]
    listed = [(one["model_id"], one["deployed"]) for one in ask("history", "fleet", "gate")["models"]]
    assert listed == [(site["model_id"], False), (source_id, True)]
    assert source_id == adaptctl.Predictor(file).model_id
    assert ask("import", SAMPLE / "model.onnx", "--out", "imported")["classes"] == ["bar", "cross", "ring"]


def test_a_slim_install_adapts_the_head_of_a_model_whose_recipe_trains_more(
    slim, site_onnx, site_images, tmp_path
):
    run(slim, "adapt", site_onnx, site_images, "--out", tmp_path / "site")
    assert (
        json.loads((tmp_path / "site/settings.json").read_text())["settings"]["adapt"]["trainable"] == "head"
    )


def test_a_slim_install_predicts_and_says_what_else_needs(slim, site_onnx, site_images, tmp_path):
    program, sample = slim, SAMPLE
    health = json.loads(run(program, "doctor", "--json"))
    assert (health["ok"], health["versions"]["torch"], health["versions"]["mlflow"]) == (True, None, None)
    assert (
        json.loads(run(program, "predict", site_onnx, site_images, "--out", tmp_path / "p.csv", "--json"))[
            "errors"
        ]
        == 0
    )
    assert json.loads(run(program, "validate", site_onnx, site_images, "--json"))["accuracy"] > 0.9
    assert (
        json.loads(run(program, "validate", sample / "detector.onnx", sample / "scenes", "--json"))["images"]
        == 3
    )
    shutil.copytree(sample / "images", tmp_path / "cameras/gate")
    daily = run(
        program, "predict", sample / "fleet", tmp_path / "cameras", "--out", tmp_path / "daily", "--json"
    )
    assert json.loads(daily)["images"] == 6
    for command in (
        f"train {site_images} --out m",
        f"adapt {site_onnx} {site_images} --out m --method shot",
        f"validate {sample}/detector {sample}/scenes",
        "compare",
    ):
        done = subprocess.run([program, *command.split()], capture_output=True, text=True, cwd=tmp_path)
        assert (done.returncode, "pip install ." in done.stderr) == (2, True), done.stderr
    done = subprocess.run(
        [program, "export", sample / "model", "--out", tmp_path / "m.onnx"], capture_output=True, text=True
    )
    assert (done.returncode, "On a full install" in done.stderr) == (2, True), done.stderr


def lines_of(name):
    return [line for line in (CHECKOUT / "locks" / name).read_text().splitlines() if line[0] != "#"]


def test_the_slim_requirements_are_the_packages_own():
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(lines_of("slim.in")) <= {requirement.partition(";")[0] for requirement in declared}


def test_the_locks_pin_all_that_is_declared_within_its_bounds():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    for lock, declared in (("full.txt", project["dependencies"] + extras), ("slim.txt", lines_of("slim.in"))):
        pins = [Requirement(line) for line in lines_of(lock)]
        for wanted in (Requirement(line) for line in declared if not line.startswith("adaptctl")):
            pinned = [
                one.version
                for pin in pins
                if pin.name == canonicalize_name(wanted.name)
                for one in pin.specifier
            ]
            assert pinned, f"{wanted.name} is not in locks/{lock}; run scripts/lock"
            assert all(version in wanted.specifier for version in pinned), wanted
