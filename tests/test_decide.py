import csv
import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptctl
from adaptctl.data.tables import read_path_labels
from adaptctl.evaluation.spot_check import measure_gain, plan_spot_check


@pytest.fixture
def model(site_model, tmp_path):
    return shutil.copytree(site_model, tmp_path / "model")


def sample_of(model):
    return json.loads((model / "site-data.json").read_text())["spot_check"]["sample"]


def fill_in(model, label_of):
    with (model / "spot-check.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["label"] for row in rows] == [""] * len(rows)
    items = {item["path"]: item for item in sample_of(model)}
    file = model.parent / "labels.csv"
    file.write_text(
        "path,label\n" + "".join(f"{row['path']},{label_of(items[row['path']])}\n" for row in rows)
    )
    return file


def test_the_users_word_switches_what_is_deployed(cli, model, site_images, source_model, mlflow_client):
    adapted = adaptctl.validate(model, site_images).accuracy
    result = cli("decide", model, "--keep-source", "--json").json
    assert (result["verdict"], result["deployed"]) == ("keep-source", "source")
    assert (
        adaptctl.validate(model, site_images).accuracy
        == adaptctl.validate(source_model, site_images).accuracy
    )
    assert mlflow_client.get_run(result["run_id"]).data.tags["verdict"] == "keep-source"
    adaptctl.decide(model, accept=True)
    assert adaptctl.validate(model, site_images).accuracy == adapted


def test_true_labels_accept_a_better_candidate_and_enter_the_lineage(model, site_images):
    adaptctl.decide(model, keep_source=True)
    result = adaptctl.decide(model, labels=fill_in(model, lambda item: item["path"].split("/")[0].upper()))
    assert (result.verdict, result.deployed) == ("accept", "candidate")
    assert 0 < result.interval[0] <= result.gain <= result.interval[1]
    last = json.loads((model / "model.json").read_text())["lineage"][-1]
    assert (last["stage"], last["site_labels_used"]) == ("decide", len(sample_of(model)))


def test_labels_that_side_with_the_source_reject_it(model):
    assert adaptctl.decide(model, labels=fill_in(model, lambda item: item["incumbent"])).deployed == "source"


def test_one_label_settles_nothing(model):
    adaptctl.decide(model, keep_source=True)
    first = sample_of(model)[0]
    result = adaptctl.decide(model, labels=fill_in(model, lambda item: item["candidate"] * (item == first)))
    assert (result.verdict, result.deployed, result.labelled) == ("review", "source", 1)


def test_bad_input_changes_nothing(cli, model, source_model):
    before = (model / "model.json").read_bytes()
    for arguments, cause in (
        ((model,), "exactly one"),
        ((model, "--accept", "--keep-source"), "exactly one"),
        ((source_model, "--accept"), "no candidate"),
        ((model, "--labels", model / "spot-check.csv"), "labels none"),
        ((model, "--labels", model / "model.json"), "no header"),
        ((model, "--labels", fill_in(model, lambda item: "rign")), "Did you mean 'ring'"),
    ):
        outcome = cli("decide", *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert (model / "model.json").read_bytes() == before


def planned(scenes, changed, seed=0, burst=1):
    numbers = np.repeat(np.arange(scenes), burst)
    candidate = ["new" if number < changed else "old" for number in numbers]
    paths = [f"{number}-{index}" for index, number in enumerate(numbers)]
    return plan_spot_check(paths, ["old"] * len(paths), candidate, numbers, seed)


def test_the_sample_has_one_image_a_changed_scene():
    check = planned(scenes=100, changed=30, burst=5)
    assert (check.scenes, check.changed_scenes) == (100, 30)
    assert sorted(int(item.path.split("-")[0]) for item in check.sample) == list(range(30))


def test_the_gain_is_exact_when_every_change_is_labelled():
    check = planned(scenes=100, changed=10)
    answers = dict(
        zip((item.path for item in check.sample), ["new"] * 6 + ["old"] * 3 + ["neither"], strict=True)
    )
    assert measure_gain(check, answers)[3:] == pytest.approx((0.03, 0.03, 0.03))


def test_the_interval_covers_the_truth_about_95_times_in_100():
    truth = ["new"] * 110 + ["old"] * 70 + ["neither"] * 20
    covered = []
    for seed in range(400):
        check = planned(scenes=500, changed=200, seed=seed)
        gain = measure_gain(check, {item.path: truth[int(item.path.split("-")[0])] for item in check.sample})
        covered.append(gain.low <= 40 / 500 <= gain.high)
    assert 0.92 < np.mean(covered) < 0.99


CELL = st.text("ab é,;\"'", min_size=1, max_size=6).map(lambda text: f"x{text}x")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(CELL, CELL, max_size=4), st.sampled_from(",;\t"), st.booleans(), st.booleans())
def test_labels_as_spreadsheets_save_them(tmp_path_factory, labels, separator, titled, windows):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n" if windows else "\n")
    writer.writerows([["Spot check, gate"], []] * titled)
    writer.writerows([["Label ", "note", "PATH"], ["", "", ""], ["", "skipped", "blank.jpg"]])
    writer.writerows([label, "", (".\\d\\" if windows else "d/") + path] for path, label in labels.items())
    file = tmp_path_factory.getbasetemp() / "labels.csv"
    file.write_bytes(text.getvalue().encode("utf-8-sig" if windows else "utf-8"))
    assert read_path_labels(file) == {f"d/{path}": label for path, label in labels.items()}
