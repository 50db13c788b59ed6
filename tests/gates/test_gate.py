import json
import math
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptctl
from adaptctl.gates.checks import check_all, tolerance
from adaptctl.gates.files import Benchmark, read_gate

GATE = """
seeds: 1
baseline_seeds: 3
benchmarks:
  "a <b> | c":
    source: source-images
    site: site-images
    profile: digits
    set: {steps: 60, batch_size: 16, augment.pad: 2, adapt.steps: 3}
    tolerances: {accuracy: 0.2, gain: 0.2, latency: 1}
"""
PLAIN = Benchmark(source=["data"])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, source_images, site_images):
    folder = tmp_path_factory.mktemp("gate")
    for images in (source_images, site_images):
        shutil.copytree(images, folder / images.name)
    (folder / "gate.yaml").write_text(
        GATE.replace("site: site-images", "site: site-images\n    test: source-images")
    )
    with pytest.raises(adaptctl.InputError, match="--record"):
        adaptctl.gate(folder / "gate.yaml")
    assert adaptctl.gate(folder / "gate.yaml", record=True).recorded
    return folder


@pytest.fixture
def copy(recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(recorded, tmp_path / "moved"))
    return tmp_path / "moved"


def test_a_gate_passes_elsewhere_with_another_seed(cli, copy):
    checks = cli("gate", "--seed", 50, "--json").json["checks"]
    assert [(one["metric"], one["runs"]) for one in checks] == [
        ("accuracy", 1),
        ("gain", 1),
        ("parity", 1),
        ("latency", 5),
    ]


def test_a_regression_fails_after_a_second_look_and_leaves_the_baseline(cli, copy):
    before = (copy / "gate.baseline.json").read_bytes()
    (copy / "gate.yaml").write_text(
        (copy / "gate.yaml").read_text().replace("steps: 60", "steps: 1") + "    metrics: accuracy\n"
    )
    outcome = cli("gate", "--junit", "gate.xml", "--markdown", "gate.md")
    assert (outcome.code, "remaining seeds" in outcome.err) == (1, True)
    [case] = ElementTree.parse(copy / "gate.xml").iter("testcase")
    assert (case.get("classname"), "worse by" in case.find("failure").get("message")) == ("a <b> | c", True)
    assert r"| a \<b\> \| c | accuracy | FAIL |" in (copy / "gate.md").read_text()
    assert (copy / "gate.baseline.json").read_bytes() == before


def test_a_run_that_diverges_fails_and_cannot_be_recorded(cli, copy):
    (copy / "gate.yaml").write_text(
        (copy / "gate.yaml").read_text().replace("steps: 60", "steps: 9, lr: 1.0e+30")
    )
    assert cli("gate").code == cli("gate", "--record").code == 1
    assert (
        len(
            json.loads((copy / "gate.baseline.json").read_text())["benchmarks"]["a <b> | c"]["values"]["gain"]
        )
        == 3
    )


def test_other_data_is_refused(cli, copy):
    (copy / "source-images/bar/0.png").rename(copy / "source-images/ring/moved.png")
    outcome = cli("gate")
    assert (outcome.code, "fingerprint differs" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("measured", "baseline", "problem"),
    [
        ({}, {"accuracy": [0.9]}, "does not yield"),
        ({"accuracy": [0.9, math.nan]}, {"accuracy": [0.9]}, "not a finite"),
        ({"accuracy": [0.9]}, {}, "baseline lacks"),
        ({"latency": [2.7]}, {"latency": [2.0, 2.0]}, "worse by 0.7"),
        ({"parity": [0.0015]}, {"parity": [1e-6]}, "worse by"),
    ],
)
def test_what_is_missing_or_no_number_fails(measured, baseline, problem):
    [check] = check_all("one", PLAIN, measured, baseline, None)
    assert not check.passed and problem in check.problem


def test_the_tolerance_follows_the_noise():
    assert tolerance("accuracy", [0.9] * 10) == 0.01
    assert tolerance("accuracy", [0.89, 0.91] * 5) == pytest.approx(3.8345 * 0.010541 * 0.2**0.5, rel=1e-3)
    random = np.random.default_rng(0)

    def fails(fall):
        now, before = (random.normal(0.9 - one, 0.01, 10).tolist() for one in (fall, 0))
        return not check_all("one", PLAIN, {"accuracy": now}, {"accuracy": before}, None)[0].passed

    assert sum(fails(0) for _ in range(500)) <= 3
    assert sum(fails(0.03) for _ in range(500)) >= 480


def test_a_gate_file_as_windows_saves_it(tmp_path):
    (tmp_path / "a.yaml").write_text(GATE)
    shouted = GATE.replace("source:", "Source:").replace("benchmarks", "Benchmarks").replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "b.yaml").write_bytes(shouted.encode(encoding))
        assert read_gate(tmp_path / "b.yaml") == read_gate(tmp_path / "a.yaml")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, len(GATE)), st.text("[]{}:&*!-,' \n\t1a", max_size=4))
def test_a_damaged_gate_file_is_read_or_named(tmp_path_factory, place, junk):
    file = tmp_path_factory.getbasetemp() / "damaged.yaml"
    file.write_text(GATE[:place] + junk + GATE[place:])
    try:
        assert read_gate(file).benchmarks
    except adaptctl.InputError as error:
        assert "damaged.yaml" in str(error)
