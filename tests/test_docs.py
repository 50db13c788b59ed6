import json
import re
import shutil
from pathlib import Path

import pytest

import adaptctl
from adaptctl.methods.detection.table import DETECTOR_METHODS
from adaptctl.methods.table import METHODS
from adaptctl.settings.detection import DetectorSettings
from adaptctl.settings.profiles import flatten
from adaptctl.settings.schema import Settings

CHECKOUT = Path(__file__).parents[1]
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
