import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from places import CHECKOUT
from scenes import write_scenes

import adaptctl
from adaptctl.commands.app import app
from adaptctl.data import demo_scenes
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.detection.table import DETECTOR_METHODS
from adaptctl.methods.generalization.table import BUILT_IN
from adaptctl.methods.settings import Settings
from adaptctl.methods.table import METHODS
from adaptctl.records import flatten
from adaptctl.settings import profiles

DOCS = CHECKOUT / "docs"


def test_every_setting_is_listed_with_its_default():
    page = (DOCS / "settings.md").read_text()
    for key, value in flatten(Settings().model_dump()):
        shown = "1/30" if key == "train.l2" else json.dumps(value).strip('"')
        assert re.search(rf"^\| `{key.partition('.')[2]}` \|.*`{re.escape(shown)}`", page, re.MULTILINE), key


def test_every_detector_setting_is_listed_with_its_default():
    page = (DOCS / "settings-detectors.md").read_text()
    for key, value in flatten(DetectorSettings().model_dump()):
        shown = json.dumps(value).strip('"')
        assert re.search(rf"^\| `{key.partition('.')[2]}` \|.*`{re.escape(shown)}`", page, re.MULTILINE), key


def test_every_method_is_listed(cli):
    for name in DETECTOR_METHODS:
        assert f"| `{name}`" in (DOCS / "detectors.md").read_text()
    for name in METHODS:
        assert f"| `{name}`" in (DOCS / "methods.md").read_text()
        assert name in re.sub(r"-\s+", "-", cli("adapt", "--help").out)


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_python_example_runs(monkeypatch, capsys, source_images, site_images, tmp_path):
    for folder in (source_images, site_images):
        shutil.copytree(folder, tmp_path / folder.name)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)[1], {})
    assert "None None No such file" in capsys.readouterr().out
    assert adaptctl.OnnxClassifier("api/gate.onnx").description.site_name == "gate"


def test_every_algorithm_and_hyperparameter_is_listed(cli):
    page = (DOCS / "benchmarks.md").read_text()
    for name, algorithm in BUILT_IN.items():
        assert name in cli("train", "--help").out
        assert all(f"`{word}`" in page for word in (name, *algorithm.search.names()))


COMMANDS = typer.main.get_command(app).commands


def parse(words):
    """Raises for an option or argument that the command does not take."""
    with typer.main.get_command(app).make_context("adaptctl", [words[0]]) as parent:
        COMMANDS[words[0]].make_context(words[0], words[1:], parent).close()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_documented_and_has_an_example(name):
    assert f"`{name}" in (DOCS / "commands.md").read_text()
    examples = re.findall(r"Example: adaptctl (.*)", COMMANDS[name].help)
    assert examples
    for example in examples:
        parse(shlex.split(example))


def test_the_shell_completes_commands_and_options():
    def completed(line):
        asked = {
            "_ADAPTCTL_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return subprocess.run(
            [sys.executable, "-m", "adaptctl"], env=asked, capture_output=True, text=True
        ).stdout.split()

    assert (completed("adaptctl roll"), completed("adaptctl export --in")) == (["rollout"], ["--int8"])


# These need a download, a data set of their own or another machine, or never end. Other tests run their like.
ELSEWHERE = re.compile(r"backbone=|best\.|microsoft/|cityscapes|bdd100k|kitti|--listen|--join|^ui")


@pytest.fixture(scope="module")
def workspace(stage, source_images, site_images, source_model, site_model, site_onnx):
    """Everything that the docs' commands name."""
    folder = stage / "docs"
    copies = {
        source_images: "photos north amazon",
        site_images: "gate-camera webcam cameras/gate",
        source_model: "source-model",
        site_model: "gate-model",
    }
    for original, names in copies.items():
        for name in names.split():
            shutil.copytree(original, folder / name)
    shutil.copy(site_onnx, folder / "gate.onnx")
    for seed, name in enumerate(
        ["south", "west", "gate-march", *(f"data/PACS/{one}" for one in ("a", "c", "p", "sketch"))]
    ):
        write_scenes(folder / name, per_class=6, seed=20 + seed)
    demo_scenes.write_scenes(folder / "streets", 8, 0)
    rows = (f"{path.parent.name}/{path.name},{path.parent.name}\n" for path in source_images.glob("*/*"))
    (folder / "photos/labels.csv").write_text("path,label\n" + "".join(rows))
    gate = re.search(r"```yaml\n(.*?)```", (DOCS / "gates.md").read_text(), re.DOTALL)[1]
    (folder / "gate.yaml").write_text(f"{gate}    tolerances: {{latency: 1}}\nseeds: 3\nbaseline_seeds: 3\n")
    spot_check = folder / "gate-model/spot-check.csv"
    spot_check.write_text(re.sub(r"(?m)^(\w+)(/.*,)$", r"\1\2\1", spot_check.read_text()))
    return folder


PAGES = [page for page in (CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))) if "```sh" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run_as_written(cli, monkeypatch, workspace, tmp_path, page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("$OFFICE/", "")
    lines = re.findall(r"(?m)^(?:torchrun .*)?adaptctl (.*)", blocks)
    assert lines
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    # Only the default profile is swapped, for one that trains in a second.
    base = "shapes" if page.name == "detectors.md" else "digits"
    Path("quick.yaml").write_text(
        f"{{base: {base}, train: {{steps: 4, batch_size: 8}}, adapt: {{steps: 2}}}}"
    )
    shipped = profiles.shipped_profiles() | {"default": Path("quick.yaml")}
    monkeypatch.setattr(profiles, "shipped_profiles", lambda: shipped)
    for line in lines:
        words = shlex.split(line, comments=True)
        parse(words)
        if ELSEWHERE.search(line):
            continue
        if words[0] == "sweep":
            words += ["--draws", "1", "--trials", "1", "--workers", "1"]
        words += {"adapt": ["--set", "steps=2"], "federate": ["--set", "rounds=1"]}.get(words[0], [])
        if "--out" in words and words[0] != "rollout":
            out = Path(words[words.index("--out") + 1])  # what this page makes, another page needs ready
            shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        outcome = cli(*words)
        assert outcome.code == 0, f"{line}: {outcome.err}"
