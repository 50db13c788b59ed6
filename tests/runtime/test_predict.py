"""`predict` beyond one folder of images, and drift."""

import io
import json
import shutil
import subprocess
import sys
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image
from scenes import read_rows, write_scenes

import adaptctl
from adaptctl.artifacts.feature_summary import FeatureSummary
from adaptctl.data import video as video_module
from adaptctl.data.listing import list_inputs
from adaptctl.data.tables import read_path_labels
from adaptctl.data.video import Video
from adaptctl.runtime import ledger
from adaptctl.runtime.answerer import Answerer
from adaptctl.runtime.drift import DriftMeter
from adaptctl.tasks.predictor import Predictor


def test_an_interrupted_run_resumes_with_no_row_lost_or_doubled(
    monkeypatch, site_onnx, site_images, tmp_path
):
    card, answers, asked = shutil.copytree(site_images, tmp_path / "card"), Answerer.answers, []

    def at_most(count):
        def counting(self, root, names):
            for name, answer in answers(self, root, names):
                if len(asked) == count:
                    raise KeyboardInterrupt
                asked.append(name)
                yield name, answer

        monkeypatch.setattr(Answerer, "answers", counting)

    monkeypatch.setattr(ledger, "COMMIT_SECONDS", 0)
    at_most(50)
    with pytest.raises(KeyboardInterrupt):
        adaptctl.predict(site_onnx, card, tmp_path / "resumed.csv")
    assert not (tmp_path / "resumed.csv").exists()
    (card / "bar/0.png").unlink()
    shutil.copy(card / "ring/0.png", card / "bar/1.png")
    at_most(None)
    adaptctl.predict(site_onnx, card, tmp_path / "resumed.csv")
    assert len(asked) == 121  # all once, and the one that changed again
    adaptctl.predict(site_onnx, card, tmp_path / "whole.csv")
    assert (tmp_path / "resumed.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_list_keeps_its_order(site_onnx, site_images, tmp_path):
    shutil.copytree(site_images, tmp_path / "card")
    lines = ["card\\ring\\3.png", "", f'"{site_images}/bar/0.png"', "gone.png", "card/ring/3.png"]
    (tmp_path / "today.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    adaptctl.predict(site_onnx, tmp_path / "today.txt", tmp_path / "p.csv")
    rows = [(row["path"], row["label"], bool(row["error"])) for row in read_rows(tmp_path / "p.csv")]
    assert rows == [
        ("card/ring/3.png", "ring", False),
        (f"{site_images}/bar/0.png", "bar", False),
        ("gone.png", "", True),
    ]


def test_top_k_a_threshold_and_more_columns(cli, site_onnx, site_images, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:05:04 03:02:01"
    Image.open(site_images / "ring/0.png").save(tmp_path / "a.jpg", exif=exif, quality=98)
    options = ["--top-k", 5, "--columns", "site,model_id,captured", "--json"]
    result = cli("predict", site_onnx, tmp_path / "a.jpg", "--out", tmp_path / "p.csv", *options).json
    [row] = read_rows(tmp_path / "p.csv")
    scores = [float(row[key]) for key in ("score", "score_2", "score_3")]
    assert (scores, sum(scores)) == (sorted(scores, reverse=True), pytest.approx(1, abs=1e-4))
    assert [row[key] for key in ("label", "site", "model_id", "captured")] == [
        "ring",
        "gate",
        result["model_id"],
        "2026-05-04T03:02:01",
    ]
    [streamed] = adaptctl.Predictor(site_onnx, top_k=2, min_score=(scores[0] + scores[1]) / 2).predict(
        tmp_path / "a.jpg"
    )
    assert (streamed["label"], streamed["label_2"]) == ("ring", None)


def write_video(file, frames, rotation=0):
    with av.open(file, "w") as container:
        container.metadata["title"] = "north gate"
        stream = container.add_stream("mpeg4", rate=10, width=64, height=64, bit_rate=2_000_000)
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in [
            *(av.VideoFrame.from_image(one.convert("RGB").resize((64, 64))) for one in frames),
            None,
        ]:
            container.mux(stream.encode(frame))


def test_videos_give_every_nth_frame(cli, site_onnx, site_images, tmp_path):
    card = tmp_path / "card"
    card.mkdir()
    ring, bar = (Image.open(site_images / f"{name}/0.png") for name in ("ring", "bar"))
    write_video(card / "b.MP4", [ring] * 4 + [bar] * 3)
    (card / "c.avi").write_text("ffconcat version 1.0\nfile b.MP4\n")  # a playlist must not be followed
    bar.save(card / "a.png")
    assert "Left out 2 videos" in cli("predict", site_onnx, card, "--out", tmp_path / "none.csv").err
    adaptctl.predict(site_onnx, card, tmp_path / "p.csv", every=3)
    rows = [
        (row["path"], row["frame"], row["label"], bool(row["error"])) for row in read_rows(tmp_path / "p.csv")
    ]
    frames = [("b.MP4", frame, label, False) for frame, label in (("0", "ring"), ("3", "ring"), ("6", "bar"))]
    assert rows == [("a.png", "", "bar", False), *frames, ("c.avi", "", "", True)]
    adaptctl.predict(site_onnx, card, tmp_path / "p.json", every=3, format="megadetector")
    written = json.loads((tmp_path / "p.json").read_text())
    image, video, failed = written["images"]
    assert written["classification_categories"][image["detections"][0]["classifications"][0][0]] == "bar"
    assert (video["frames_processed"], video["frame_rate"], failed["detections"]) == ([0, 3, 6], 10, None)


def test_a_video_is_turned_upright(tmp_path):
    lit_on_the_right = Image.fromarray(np.tile(np.arange(0, 256, 4, dtype=np.uint8), (64, 1)))
    write_video(tmp_path / "v.mp4", [lit_on_the_right], rotation=90)  # anticlockwise
    [frame] = map(np.asarray, Video(tmp_path / "v.mp4").frames(1))
    assert frame[0].mean() > 200 > 50 > frame[-1].mean()


def test_a_video_is_read_whatever_its_name_and_its_titles_encoding(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_video(file := Path("pipe:0 at 100%d.mp4"), [Image.new("L", (64, 64))] * 2)
    file.write_bytes(file.read_bytes().replace(b"north gate", "nörth gäte".encode("latin-1")))
    video = Video(file)
    assert (len(list(video.frames(1))), video.error) == (2, None)


def test_bound_inputs_and_filled_batches_give_the_same_answers(site_onnx, site_images):
    """The GPU's path, with the CPU's memory in its place."""
    paths, classifier = sorted(site_images.rglob("*.png"))[:45], adaptctl.OnnxClassifier(site_onnx, "cpu")
    plain = list(classifier.probabilities(paths))
    classifier.session.memory = ("cpu", 0)
    np.testing.assert_allclose(list(classifier.probabilities(paths)), plain, atol=1e-5)


def test_the_file_notices_another_site(cli, site_onnx, source_images, tmp_path):
    same = write_scenes(tmp_path / "tomorrow", per_class=20, seed=7, shifted=True)
    assert adaptctl.predict(site_onnx, same, tmp_path / "a.csv").drift.moved is False
    outcome = cli("predict", site_onnx, source_images, "--out", tmp_path / "b.csv", "--json")
    assert (outcome.json["drift"]["moved"], "Adapt again" in outcome.err) == (True, True)


def test_drift_is_a_shift_but_neither_a_class_mix_nor_a_burst():
    random = np.random.default_rng(0)
    centres = 3 * random.normal(size=(5, 200)) + 5

    def features(labels):
        return (centres[labels] + random.normal(size=(len(labels), 200))).astype(np.float32)

    summary = FeatureSummary.of(features(np.arange(250) % 5))

    def moved(batch):
        meter = DriftMeter()
        meter.add({"views": [{"sketch": (summary.images, summary.sketch(one))} for one in batch]})
        return meter.reading().moved

    day = features(np.arange(100) % 5)
    assert [moved(day), moved(features([2] * 100)), moved(day[:25].repeat(10, axis=0))] == [False] * 3
    assert moved(day + 0.5 * random.normal(size=200)) is True
    assert moved(day[:5].repeat(30, axis=0)) is moved(day[:0]) is None


def test_files_on_a_card_that_was_pulled_out_are_tried_again(site_onnx, site_images, tmp_path):
    card = shutil.copytree(site_images / "bar", tmp_path / "card")
    (card / "empty.png").touch()
    with ledger.open_ledger(tmp_path) as book:
        book.enter(list_inputs(card, videos=False))
        (card / "0.png").rename(tmp_path / "away.png")
        book.store(card, Predictor(site_onnx).answers(card, book.awaited()))
        (tmp_path / "away.png").rename(card / "0.png")
        assert (book.enter(list_inputs(card, videos=False)), list(book.awaited())) == ((41, 1), ["0.png"])


def write_mjpeg(file, frames):
    """None is a frame that holds no picture."""
    with av.open(file, "w") as container:
        stream = container.add_stream("mjpeg", rate=10, width=64, height=64, pix_fmt="yuvj420p")
        for number, frame in enumerate(frames):
            if frame is not None:
                frame.convert("RGB").resize((64, 64)).save(encoded := io.BytesIO(), "JPEG", quality=95)
            packet = av.Packet(bytes(600) if frame is None else encoded.getvalue())
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 10), number, number
            container.mux(packet)


def test_a_bad_frame_loses_no_other_and_shifts_none(cli, site_onnx, site_images, tmp_path):
    ring, bar = (Image.open(site_images / f"{name}/0.png") for name in ("ring", "bar"))
    write_mjpeg(tmp_path / "v.avi", [None, ring, ring, ring, None, ring, bar, bar, bar, None])
    outcome = cli("predict", site_onnx, tmp_path / "v.avi", "--every", 3, "--out", tmp_path / "p.csv")
    rows = [(row["frame"], row["label"]) for row in read_rows(tmp_path / "p.csv")]
    assert (rows, "Left out 3 frames" in outcome.err) == ([("1", "ring"), ("3", "ring"), ("6", "bar")], True)


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_damage_within_a_compressed_video_loses_little(tmp_path, codec):
    noise = np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8)
    with av.open(tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream(codec, rate=10, width=64, height=64, gop_size=10)
        for frame in [*map(av.VideoFrame.from_ndarray, noise), None]:
            container.mux(stream.encode(frame))
    with av.open(tmp_path / "v.mp4") as container:
        packet = list(container.demux())[15]
    with (tmp_path / "v.mp4").open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    video = Video(tmp_path / "v.mp4")
    assert (len(list(video.frames(10))), video.error, video.numbers[-1]) == (6, None, 50)


def test_megadetectors_rules_hold_for_videos_that_fail(monkeypatch, site_onnx, site_images, tmp_path):
    def breaking_off(packets):
        yield from islice(decoded(packets), 2)
        raise av.FFmpegError(5, "Input/output error")

    decoded, card = video_module._decoded, tmp_path / "card"
    card.mkdir()
    monkeypatch.setattr(video_module, "_decoded", breaking_off)
    write_mjpeg(card / "cut.avi", [Image.open(site_images / "ring/0.png")] * 4)
    write_mjpeg(card / "void.avi", [None] * 2)
    (card / "empty.avi").touch()
    adaptctl.predict(site_onnx, card, tmp_path / "p.json", every=1, format="megadetector")
    cut, *failed = json.loads((tmp_path / "p.json").read_text())["images"]
    assert ([one["frame_number"] for one in cut["detections"]], cut["frame_rate"]) == ([0, 1], 10)
    assert ("failure" in cut, cut["error"]) == (False, "Input/output error")
    assert [(one["frame_rate"], one["detections"], bool(one["failure"])) for one in failed] == [
        (-1, None, True)
    ] * 2


def test_pages_and_other_files_are_answered_or_counted(cli, site_onnx, site_images, tmp_path):
    ring, bar = (Image.open(site_images / f"{name}/0.png") for name in ("ring", "bar"))
    (card := tmp_path / "card").mkdir()
    ring.save(card / "stack.tif", save_all=True, append_images=[bar, ring])
    (card / "1.CR2").touch()
    outcome = cli("predict", site_onnx, card, "--out", tmp_path / "p.csv", "--json")
    assert (outcome.json["left_out"], len(read_rows(tmp_path / "p.csv"))) == ({".cr2": 1}, 1)
    assert "1.CR2" in outcome.err and "2 further pages" in outcome.err
    adaptctl.predict(site_onnx, card, tmp_path / "all.csv", every=1)
    rows = [(row["frame"], row["label"]) for row in read_rows(tmp_path / "all.csv")]
    assert rows == [("0", "ring"), ("1", "bar"), ("2", "ring")]


def test_a_cr_in_a_name_stays_within_its_row(site_onnx, site_images, tmp_path):
    (card := tmp_path / "card").mkdir()
    shutil.copy(site_images / "ring/0.png", card / "a\rb.png")
    adaptctl.predict(site_onnx, card, tmp_path / "p.csv")
    assert read_path_labels(tmp_path / "p.csv") == {"a\rb.png": "ring"}


def test_no_librarys_warning_reaches_the_terminal(site_onnx, site_images, tmp_path):
    (card := tmp_path / "card").mkdir()
    image = Image.open(site_images / "ring/0.png").convert("RGB")
    image.save(card / "exif.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0cut")
    image.quantize().save(card / "palette.png", transparency=bytes([128, 64]))
    image.save(card / "lzw.tif", compression="tiff_lzw")
    whole = (card / "lzw.tif").read_bytes()
    (card / "lzw.tif").write_bytes(whole[:20] + b"\xff" * 60 + whole[80:])
    command = [sys.executable, "-m", "adaptctl", "predict", site_onnx, card, "--out", tmp_path / "p.csv"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert [line.partition(":")[0] for line in printed.splitlines()] == ["Predicting"]
    assert [bool(row["error"]) for row in read_rows(tmp_path / "p.csv")] == [False, True, False]
