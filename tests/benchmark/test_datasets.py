import os
import shutil
import subprocess
import sys

import pytest
from scenes import contents, write_scenes

import adaptctl
from adaptctl.data.labelled import LabelledData
from adaptctl.data.settings import DataSettings
from adaptctl.data.site import list_images, read_site


def held_out(folder, seed=0):
    return {
        sample.digest for sample in LabelledData([folder]).classes(DataSettings(), seed).split("held-out")
    }


def test_prepare_reports_the_designed_keys_and_leaves_the_input_alone(cli, source_images, tmp_path):
    before = contents(source_images)
    result = cli("prepare", source_images, "--out", tmp_path / "set", "--json").json
    assert result["task"] == "classification"
    assert result["classes"] == ["bar", "cross", "ring"]
    assert (result["images"], result["boxes"], result["held_out"]) == (120, 0, 12)
    assert contents(source_images) == before


def test_the_split_follows_content_and_seed_not_names(source_images, tmp_path):
    copy = shutil.copytree(source_images, tmp_path / "copy")
    for file in list(copy.rglob("*.png")):
        file.rename(file.with_stem(file.stem[::-1] + "x" + file.stem))
    assert held_out(copy) == held_out(source_images) != held_out(source_images, seed=1)


def test_a_prepared_data_set_keeps_its_split_and_notices_changes(tmp_path):
    images = write_scenes(tmp_path / "images", 10)
    adaptctl.prepare(images, tmp_path / "set", seed=5)
    assert held_out(tmp_path / "set", seed=0) == held_out(images, seed=5)
    shutil.copy(images / "bar/1.png", images / "bar/0.png")
    with pytest.raises(adaptctl.InputError, match=r"gone or changed.*0\.png"):
        held_out(tmp_path / "set")


def test_copies_never_straddle_the_split_even_across_domains(tmp_path):
    first = write_scenes(tmp_path / "first", 10)
    adaptctl.prepare(shutil.copytree(first, tmp_path / "second"), tmp_path / "set", seed=3)
    manifest = LabelledData([first, tmp_path / "set"]).classes(DataSettings(held_out=0.5), 0)
    sides = [{sample.digest for sample in manifest.split(split)} for split in ("train", "held-out")]
    assert sides[1]
    assert not sides[0] & sides[1]


def test_train_and_val_folders_are_splits_not_classes(tmp_path):
    for seed, (name, count) in enumerate({"Train": 5, "val": 2, "test": 1}.items()):
        write_scenes(tmp_path / name, count, seed)
    manifest = LabelledData([tmp_path]).classes(DataSettings(), 0)
    assert manifest.classes == ["bar", "cross", "ring"]
    assert [len(manifest.split(split)) for split in ("train", "held-out", "test")] == [15, 6, 3]


def test_domains_join_their_classes_by_name(tmp_path):
    first = write_scenes(tmp_path / "first", 2, classes=("bar", "ring"))
    second = write_scenes(tmp_path / "second", 2, seed=1, classes=("cross", "Ring\u00a0"))
    assert LabelledData([first, second]).classes(DataSettings(), 0).classes == ["bar", "cross", "ring"]


def test_names_print_in_any_locale_and_never_as_control_sequences(tmp_path):
    write_scenes(tmp_path / "images", 1, classes=("猫", "\x1b[31mred"))
    command = [sys.executable, "-m", "adaptctl", "prepare", tmp_path / "images", "--out", tmp_path / "set"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u732b" in printed
    assert b"\x1b" not in printed


def test_a_tree_of_domains_is_not_mistaken_for_classes(tmp_path):
    for seed, name in enumerate(("day", "night")):
        write_scenes(tmp_path / name, 2, seed)
    with pytest.raises(adaptctl.InputError, match="domain/class/image"):
        LabelledData([tmp_path]).classes(DataSettings(), 0)
    assert LabelledData([tmp_path]).classes(DataSettings(nested_classes=True), 0).classes == ["day", "night"]


def test_unreadable_images_are_named_and_left_out(cli, tmp_path):
    images = write_scenes(tmp_path / "images", 3)
    (images / "bar/empty.jpg").touch()
    (images / "ring/cut.png").write_bytes((images / "ring/0.png").read_bytes()[:200])
    outcome = cli("prepare", images, "--out", tmp_path / "set", "--json")
    assert outcome.json["images"] == 9
    assert len(outcome.json["unreadable"]) == 2
    assert "empty.jpg" in outcome.err
    assert "cut.png" in outcome.err


def test_a_large_site_is_sampled_to_the_cap(site_images):
    files, _ = read_site(*list_images(site_images), most=50, seed=0)
    assert len(files) == 50
    assert {file.path.parent.name for file in files} == {"bar", "cross", "ring"}


def test_office31_is_read_whole(shared_data, tmp_path):
    result = adaptctl.prepare(shared_data / "office31/webcam", tmp_path / "set")
    assert (result.images, len(result.classes)) == (795, 31)
