"""Labels in a CSV, and splits that keep groups whole."""

import json
import shutil
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scenes import write_scenes

import adaptctl
from adaptctl.data.demo_scenes import write_scenes as write_boxes
from adaptctl.data.manifest import read_manifest
from adaptctl.data.tables import read_table


@pytest.fixture
def photos(tmp_path):
    return write_scenes(tmp_path / "photos", per_class=12)


def rows_of(photos):
    return [(path.relative_to(photos).as_posix(), path.parent.name) for path in sorted(photos.rglob("*.png"))]


def prepared(data, out):
    result = adaptctl.prepare(data, out, force=True)
    return result, read_manifest(out / "dataset.json")


def sides(manifest):
    by_group = defaultdict(set)
    for sample in manifest.samples:
        by_group[sample.group].add(sample.split)
    return by_group


@pytest.mark.parametrize(
    ("above", "row"),
    [
        ("path,label", "{path},{label}"),
        ("\ufeffsep=;\r\nSurvey 2026;;\r\n;;\r\n Label ;Notes;File Name", '{label} ;"a; b";{windows}\r\n;;'),
        ("CLASS\tImage_Path", "{label}\tC:\\Users\\kim\\photos\\{windows}"),
        (",path,label,", "7,photos/{path},{label},"),
        ("path|label", "./{upper}|{label}"),
    ],
)
def test_a_table_as_people_save_it_equals_the_folders(photos, tmp_path, above, row):
    lines = [
        row.format(path=path, label=label, windows=path.replace("/", "\\"), upper=path.upper())
        for path, label in rows_of(photos)
    ]
    (photos / "labels.CSV").write_text("\r\n".join([above, *reversed(lines)]), newline="")
    assert prepared(photos / "labels.CSV", tmp_path / "a")[1] == prepared(photos, tmp_path / "b")[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bar/0.png,bar", "no header"),
        ("path,label\nbar/0.png,", "no row with both"),
        ("path,label\nbar/0.png,bar\0", "Line 2 .* control character"),
        ("path,label\n0.png,bar", "Line 2 .* could mean"),
        ("path,label\nbar/0.png,bar\nbar/0.png,ring", "as both bar and ring"),
        ("path,label\nbar/0.png,bar, upright", "Line 2 .* more cells"),
        ('path,label\nbar/0.png,"bar\nbar/1.png,bar', "quote left open"),
        ("path,label\n../outside.png,bar", "None of the images that .* names"),
        ("path,label,split\nbar/0.png,bar,later", "split column 'later'"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(photos, tmp_path, text, cause):
    shutil.copy(photos / "bar/0.png", tmp_path / "outside.png")
    (photos / "labels.csv").write_text(text)
    with pytest.raises(adaptctl.InputError, match=cause):
        adaptctl.prepare(photos / "labels.csv", tmp_path / "set")


def test_a_missing_file_is_named_and_never_taken_for_its_namesake(photos, tmp_path):
    (photos / "labels.csv").write_text(
        "path,label\nbar/0.png,bar\ngone/1.png,cross\nring/1.png,ring\nring/2.png,"
    )
    result, _ = prepared(photos / "labels.csv", tmp_path / "set")
    assert (result.classes, list(result.unreadable)) == (["bar", "ring"], ["gone/1.png"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text('ab,;\t"\r\n \0', max_size=30))
def test_any_text_is_rows_or_a_named_error(tmp_path_factory, junk):
    file = tmp_path_factory.getbasetemp() / "junk.csv"
    file.write_text("path,label\n" + junk)
    try:
        assert all(row.keys() == {"path", "label"} for _, row in read_table(file))
    except adaptctl.InputError as error:
        assert "junk.csv" in str(error)


@pytest.mark.parametrize(("cameras", "held_out"), [(12, 3), (3, 12)])
def test_groups_stay_whole_and_domains_train(cli, photos, tmp_path, cameras, held_out):
    lines = [
        f"{path},{label},{'day' if n % 2 else 'night'},cam{n % cameras}"
        for n, (path, label) in enumerate(rows_of(photos))
    ]
    (photos / "labels.csv").write_text("\n".join(["path,label,domain,group", *lines]))
    result, manifest = prepared(photos / "labels.csv", tmp_path / "set")
    assert (result.groups, result.domains, result.held_out) == (cameras, 2, held_out)
    assert all(len(splits) == 1 for splits in sides(manifest).values())
    outcome = cli(
        "train",
        photos / "labels.csv",
        "--out",
        tmp_path / "m",
        "--algorithm",
        "VREx",
        "--profile",
        "digits",
        "--steps",
        2,
    )
    assert (outcome.code, "plain ERM" in outcome.err) == (0, False)


def test_groups_that_are_classes_leave_only_a_split_by_image(cli, photos, tmp_path):
    (photos / "labels.csv").write_text(
        "\n".join(["path,label,group", *(f"{p},{c},{c}" for p, c in rows_of(photos))])
    )
    outcome = cli("prepare", photos / "labels.csv", "--out", tmp_path / "set")
    assert "The split is by image" in outcome.err and "3 held out" in outcome.out


def test_bursts_are_found_from_exif(cli, photos, tmp_path):
    for number, (path, _) in enumerate(rows_of(photos)):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2026:05:04 03:{number // 2:02}:0{number % 2}"
        )
        Image.open(photos / path).save((photos / path).with_suffix(".jpg"), exif=exif)
        (photos / path).unlink()
    assert "18 bursts" in cli("prepare", photos, "--out", tmp_path / "set").out
    by_group = sides(read_manifest(tmp_path / "set/dataset.json"))
    assert {"held-out"} in by_group.values() and all(len(splits) == 1 for splits in by_group.values())


def test_a_camera_traps_location_is_a_group(tmp_path):
    write_boxes(tmp_path / "traps", 20, 0)
    coco = json.loads((tmp_path / "traps/annotations.json").read_text())
    for image in coco["images"]:
        image["location"] = image["id"] % 5
    (tmp_path / "traps/annotations.json").write_text(json.dumps(coco))
    result, manifest = prepared(tmp_path / "traps", tmp_path / "set")
    assert (result.groups, result.held_out) == (5, 4)
    assert all(len(splits) == 1 for splits in sides(manifest).values())
