import csv
import io
import json
import shutil
from itertools import zip_longest

import fleets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import read_rows

import adaptctl
from adaptctl.data.tables import read_path_labels
from adaptctl.fleet.labels import LabelTable
from adaptctl.records import file_digest
from adaptctl.runtime.rows import write_csv
from adaptctl.verdict import checks
from adaptctl.verdict.spot_check import Tally, measure_gain, plan_spot_check, with_known_labels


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


def test_adapting_again_keeps_the_labels_and_lets_them_settle_it(model, source_model, site_images, tmp_path):
    typed = fleets.fill_in(model / "spot-check.csv")
    (model / "~$spot-check.csv").touch()
    # Adapted this way, the candidate is the better model, and without labels it would not be accepted.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checks, "LEAST_MATCH", 2)
        again = adaptctl.adapt(source_model, site_images, model, method="shot", force=True)
    assert fleets.labels_in(model / "labels.csv") == fleets.labels_in(again.spot_check) == typed
    assert (again.verdict, again.reasons[0]) == ("accept", "The site's earlier labels settle it.")
    later = adaptctl.adapt(source_model, site_images, tmp_path / "later", current=model)
    assert fleets.labels_in(later.model / "labels.csv") == typed


def test_no_other_command_replaces_a_folder_with_labels(cli, model, source_images):
    typed = fleets.fill_in(model / "spot-check.csv")
    assert cli("train", source_images, "--out", model, "--force").code == 2
    assert fleets.labels_in(model / "spot-check.csv") == typed


def test_a_spot_check_that_cannot_be_read_stops_the_run_and_stays(cli, model, source_model, site_images):
    (model / "spot-check.csv").write_bytes(saved := "path;label\nring/0.png;Krähe\n".encode("cp1252"))
    outcome = cli("adapt", source_model, site_images, "--out", model, "--force")
    assert (outcome.code, "UTF-8" in outcome.err, (model / "spot-check.csv").read_bytes()) == (2, True, saved)


@pytest.mark.parametrize("columns", [("path", "check", "label"), ("path", "label")])
def test_an_older_spot_check_settles_nothing_but_its_labels_are_kept(
    cli, model, source_model, site_images, columns
):
    older = [row | {"label": row["path"].split("/")[0]} for row in read_rows(model / "spot-check.csv")]
    adaptctl.adapt(source_model, site_images, model, method="shot", seed=1, settings={"steps": 2}, force=True)
    before, asked = (model / "model.json").read_bytes(), set(fleets.labels_in(model / "spot-check.csv"))
    older = [row for row in older if row["path"] != min(asked)]
    write_csv(model / "spot-check.csv", columns, older)  # it had been open in a spreadsheet all along
    outcome = cli("decide", model, "--labels", model / "spot-check.csv")
    assert (outcome.code, "older candidate" in outcome.err, (model / "model.json").read_bytes()) == (
        2,
        True,
        before,
    )
    assert fleets.labels_in(model / "labels.csv") == {row["path"]: row["label"] for row in older}
    assert set(fleets.labels_in(model / "spot-check.csv")) == asked


def test_the_table_of_labels_stays_the_users_own(model, site_images):
    first, second = (item["path"] for item in sample_of(model)[:2])
    table = model / "labels.csv"
    table.write_text(f"Gate, spring\n\nWho;Label;Path\nKim;=ring;{second}\n")

    def kept(spot_check=None):
        if spot_check:
            (model / "spot-check.csv").write_text(f"path,label,remark\n{first},{spot_check},blurred\n")
        labels = LabelTable.of_model(model)
        labels.save()
        return labels.by_image(["bar", "cross", "ring"]).get(file_digest(site_images / first))

    assert [kept("bar"), kept("ring"), kept("bar"), kept()] == ["bar", "ring", "bar", "bar"]
    lines = table.read_text().splitlines()
    assert lines[:3] == ["Gate, spring", "", "Who;Label;Path;sha256;origin;note"]
    assert lines[3] == f"Kim;=ring;{second};{file_digest(site_images / second)};;"
    assert (len(lines), lines[4].endswith(";blurred")) == (7, True)
    table.write_text(table.read_text().replace(";bar;", ";Cross;"))
    assert kept() == "cross"


def test_a_later_check_asks_for_the_same_images_and_bursts_get_no_advantage():
    first, later = ({item.path for item in planned(scenes, scenes).sample} for scenes in (200, 220))
    assert len(first & later) >= 30
    scenes = np.array([*range(100), *np.repeat(np.arange(100, 200), 10)])
    paths = list(map(str, range(len(scenes))))
    drawn = [
        int(item.path) >= 100
        for seed in range(20)
        for item in plan_spot_check(paths, ["old"] * 1100, ["new"] * 1100, scenes, seed).sample
    ]
    assert np.mean(drawn) == pytest.approx(0.5, abs=0.06)


def test_old_labels_say_nothing_of_new_scenes():
    check = planned(scenes=400, changed=200)

    def verdict(known, standing="review", tally=(0, 0, 0)):
        sample = [item.replace(label=label) for item, label in zip_longest(check.sample, known)]
        return with_known_labels(standing, [], check.replace(sample=sample), Tally(*tally), "source")[0]

    assert [verdict(["new"] * 15), verdict(["new"] * 34), verdict(["old"] * 34, "accept")] == [
        "review",
        "accept",
        "keep-source",
    ]
    assert [verdict([], "accept", tally) for tally in ((2, 1, 3), (1, 3, 4), (0, 9, 9))] == [
        "accept",
        "review",
        "keep-source",
    ]
