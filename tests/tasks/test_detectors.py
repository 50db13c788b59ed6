"""Detectors through the commands, on the demo's scenes."""

import csv
import json
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import box_sets
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from faster_coco_eval import COCO
from fleets import Fleet
from PIL import Image
from safetensors.torch import load_file
from torchvision.models.detection import FasterRCNN, fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.functional import to_tensor

import adaptctl
from adaptctl.export.verify_detector import largest_box_difference
from adaptctl.methods.detection import box_counts, tdd
from adaptctl.methods.detection.branches import Branches
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.detection.table import DETECTOR_METHODS
from adaptctl.models.detecting import TorchDetector
from adaptctl.tasks.detection import exporting
from adaptctl.tasks.table import open_model
from adaptctl.training.views import View

BRIEF = {"steps": 6, "batch_size": 2}


@pytest.fixture(scope="module")
def detection_demo(stage):
    return adaptctl.demo(stage / "detection-demo", detection=True).onnx.parent


@pytest.fixture(scope="module")
def few(stage, detection_demo):
    """Eight of the site's images, with nothing beside them."""
    folder = stage / "few-scenes"
    folder.mkdir()
    for file in sorted((detection_demo / "site-images/images").iterdir())[:8]:
        shutil.copy(file, folder)
    return folder


@pytest.fixture(autouse=True)
def brief_statistics(monkeypatch):
    """The demo, which is made before this, takes them in full."""
    monkeypatch.setattr("adaptctl.methods.detection.self_training.STATISTICS_VIEWS", 16)


def adapt(demo, site, out, method, **settings):
    source = [demo / "source-images"] if DETECTOR_METHODS[method].needs_source else []
    return adaptctl.adapt(
        demo / "source-model", site, out, method=method, source=source, guard=False, settings=BRIEF | settings
    )


def candidate(model):
    return {name: torch.tensor(values) for name, values in open_model(model).tensors("candidate").items()}


def test_the_demo_gains_at_the_site_and_the_file_scores_as_torch_does(cli, detection_demo):
    site = detection_demo / "site-images"
    folder = cli("validate", detection_demo / "site-model", site, "--json").json
    file = cli("validate", detection_demo / "site.onnx", site, "--json").json
    assert folder["ap50"] > max(0.8, folder["source"]["ap50"] + 0.1)
    assert (file["ap50"], file["ap"]) == pytest.approx((folder["ap50"], folder["ap"]), abs=0.002)
    assert list(file["per_class"]) == ["ring", "square"]
    held_out = cli("validate", detection_demo / "site.onnx", "--held-out-of", detection_demo / "site-model")
    assert "held-out images" in held_out.out and "AP50" in held_out.out


def test_the_file_is_a_plain_faster_rcnn(detection_demo, tmp_path):
    plain = adaptctl.export_onnx(detection_demo / "source-model", tmp_path / "plain.onnx").file
    files = plain, detection_demo / "site.onnx"
    operations = [Counter(node.op_type for node in onnx.load(file).graph.node) for file in files]
    assert [(one["Conv"], one["Gemm"], one["Softmax"]) for one in operations] == [
        (operations[0]["Conv"], 4, 1)
    ] * 2
    assert files[1].stat().st_size < 1.01 * plain.stat().st_size
    assert b"NonMaxSuppression" in files[1].read_bytes()


def test_a_graph_that_disagrees_with_torch_never_appears(cli, monkeypatch, detection_demo, tmp_path):
    trace = exporting.trace_detector

    def wrong_trace(module, *arguments):
        module.roi_heads.nms_thresh = 0.95
        graph = trace(module, *arguments)
        module.roi_heads.nms_thresh = 0.5
        return graph

    monkeypatch.setattr(exporting, "trace_detector", wrong_trace)
    outcome = cli("export", detection_demo / "site-model", "--out", tmp_path / "m.onnx")
    assert (outcome.code, "disagree on" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_predictions_are_in_the_pixels_of_the_upright_original(cli, detection_demo, tmp_path):
    images = tmp_path / "images"
    (images / "deep").mkdir(parents=True)
    scene = Image.open(detection_demo / "site-images/images/002.png")
    scene.save(images / "a.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    scene.resize((960, 960)).rotate(90).save(images / "deep/b.jpg", exif=exif, quality=98)
    Image.new("RGB", (333, 57), (190, 195, 205)).save(images / "empty.png")
    (images / "broken.jpg").touch()
    file, sure = detection_demo / "site.onnx", ("--min-score", 0.5)
    assert (
        cli("predict", file, images, "--out", tmp_path / "p.csv", *sure, "--draw", tmp_path / "drawn").code
        == 0
    )
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert list(rows[0]) == ["path", "label", "score", "error", "x1", "y1", "x2", "y2"]
    small, large = (
        np.array(
            sorted(
                [float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows if row["path"] == name
            )
        )
        for name in ("a.png", "deep/b.jpg")
    )
    assert len(small) and np.abs(np.sort(large / 10, axis=0) - np.sort(small, axis=0)).max() < 4
    others = [(row["path"], row["label"], bool(row["error"])) for row in rows if not row["x1"]]
    assert others == [("broken.jpg", "", True), ("empty.png", "", False)]
    drawn = sorted(
        path.relative_to(tmp_path / "drawn").as_posix() for path in (tmp_path / "drawn").rglob("*.jpg")
    )
    assert drawn == ["a.png.jpg", "deep/b.jpg", "empty.png.jpg"]

    cli("predict", file, images, "--out", tmp_path / "p.jsonl", *sure)
    assert [json.loads(line)["path"] for line in (tmp_path / "p.jsonl").read_text().splitlines()] == [
        row["path"] for row in rows
    ]
    cli("predict", file, images, "--out", images / "p.json", *sure)
    coco = COCO(images / "p.json")
    assert (len(coco.imgs), len(coco.anns)) == (4, len(small) + len(large))
    first = coco.anns[1]
    assert first["bbox"][0] + first["bbox"][2] == pytest.approx(float(rows[0]["x2"]), abs=0.02)
    assert coco.cats[first["category_id"]]["name"] == rows[0]["label"]
    assert "no boxes" in cli("validate", file, images).err  # predictions are no labels


def test_a_site_needs_no_torch(detection_demo, few, tmp_path):
    script = (
        "import sys, adaptctl; adaptctl.predict(*sys.argv[1:4]); adaptctl.validate(sys.argv[1], sys.argv[4]);"
        "assert not {'torch', 'mlflow'} & sys.modules.keys()"
    )
    arguments = [detection_demo / "site.onnx", few, tmp_path / "p.json", detection_demo / "site-images"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@pytest.mark.parametrize("method", DETECTOR_METHODS)
def test_an_interrupted_run_resumes_to_the_same_weights(monkeypatch, detection_demo, few, tmp_path, method):
    whole = adapt(detection_demo, few, tmp_path / "whole", method)
    end_step = box_counts.BoxCounts.end_step

    def stop_at_five(self, step):
        if step == 5:
            raise KeyboardInterrupt
        return end_step(self, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(box_counts.BoxCounts, "end_step", stop_at_five)
        adapt(detection_demo, few, tmp_path / "broken", method, checkpoint_seconds=0)
    assert list((tmp_path / "broken.partial/checkpoints").iterdir())
    resumed = adapt(detection_demo, few, tmp_path / "broken", method, checkpoint_seconds=0)
    torch.testing.assert_close(candidate(resumed.model), candidate(whole.model), atol=0, rtol=0)


def test_site_labels_and_names_change_nothing(detection_demo, few, tmp_path):
    labelled = tmp_path / "labelled"
    (labelled / "ring").mkdir(parents=True)
    for number, file in enumerate(sorted(few.iterdir(), reverse=True)):
        shutil.copy(file, labelled / "ring" / f"{number}.png")
    shutil.copy(detection_demo / "site-images/annotations.json", labelled)
    models = [
        adapt(detection_demo, site, tmp_path / f"{site.name}-model", "tdd").model for site in (few, labelled)
    ]
    torch.testing.assert_close(*map(candidate, models), atol=0, rtol=0)


def test_the_teacher_is_fixed_in_stage_two_and_follows_in_stage_three(
    monkeypatch, detection_demo, few, tmp_path
):
    seen, losses = [], tdd.Tdd.losses

    def watched(self, batch, progress):
        terms = losses(self, batch, progress)
        weight = self.teacher.detector.roi_heads.box_head.fc7.weight
        seen.append((weight.sum().item(), {name.partition("/")[0] for name in terms}))
        return terms

    monkeypatch.setattr(tdd.Tdd, "losses", watched)
    adapt(detection_demo, few, tmp_path / "m", "tdd", steps=8, pretraining=0.25, distillation=0.375, ema=0.5)
    sums, groups = zip(*seen, strict=True)
    assert [after != before for before, after in pairwise(sums)] == [1, 1, 0, 0, 0, 1, 1]
    assert groups == ({"source", "target_like"},) * 2 + ({"source", "target_like", "site_sa", "site_tl"},) * 6


def test_each_part_of_tdd_can_be_switched_off(detection_demo, few, tmp_path):
    sums = set()
    for part in ("", "fourier", "self_training", "second_branch", "perceiver", "refinement"):
        model = adapt(
            detection_demo, few, tmp_path / f"no-{part}", "tdd", **{part: False} if part else {}
        ).model
        sums.add(candidate(model)["roi_heads.box_head.fc6.weight"].double().sum().item())
    assert len(sums) == 6


def test_the_perceiver_stays_within_one_image_and_leaves_tl_alone(detection_demo):
    network = Branches(
        open_model(detection_demo / "source-model").weights("source").detector(),
        second_branch=True,
        perceiver=True,
    )
    first, second, third = (
        View(torch.randint(256, (3, 64, 64), dtype=torch.uint8), (0, 0, 64, 64), False) for _ in range(3)
    )
    regions = [[torch.tensor([[0.0, 0, 30, 30], [9, 9, 50, 60]])] * 2] * 2
    one, other, unperceived = (
        network.answer_together(network.look([first, view]), regions, perceive)
        for view, perceive in ((second, True), (third, True), (second, False))
    )
    torch.testing.assert_close(one[0].logits[:2], other[0].logits[:2])
    torch.testing.assert_close(one[1], unperceived[1])
    assert not torch.allclose(one[0].logits, unperceived[0].logits)


def test_mean_teacher_moves_the_statistics_halfway_to_the_sites(detection_demo, few, tmp_path):
    name = "backbone.body.bn1.running_mean"
    source = load_file(detection_demo / "source-model/source.safetensors")[name]
    none, half, whole = (
        candidate(
            adapt(detection_demo, few, tmp_path / str(share), "mean-teacher", site_statistics=share).model
        )[name]
        for share in (0, 0.5, 1)
    )
    assert torch.equal(none, source) and not torch.allclose(whole, source, atol=0.01)
    torch.testing.assert_close(half, (source + whole) / 2)


def test_a_harmful_run_is_refused_and_the_current_model_stays(cli, detection_demo, tmp_path):
    demo, ruin = detection_demo, ("--set", "steps=40", "--set", "threshold=0.999", "--set", "doubt=null")
    arguments = (
        demo / "source-model",
        demo / "site-images",
        "--out",
        tmp_path / "m",
        "--current",
        demo / "site-model",
    )
    result = cli("adapt", *arguments, *ruin, "--json").json
    assert (result["method"], result["verdict"], result["deployed"]) == (
        "mean-teacher",
        "keep-source",
        "current",
    )


def test_a_spot_check_of_the_pictures_settles_the_verdict(cli, detection_demo, tmp_path):
    model = Path(shutil.copytree(detection_demo / "site-model", tmp_path / "m"))
    paths = [row["path"] for row in csv.DictReader((model / "spot-check.csv").read_text().splitlines())]
    (tmp_path / "c.csv").write_text("path,label\n" + "".join(f"{path},Before\n" for path in paths))
    result = cli("decide", model, "--labels", tmp_path / "c.csv", "--json").json
    assert (result["verdict"], result["deployed"], result["labelled"]) == (
        "keep-source",
        "source",
        len(paths),
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--method", "tdd"), "Give --source DATA"),
        (("--method", "shot"), "mean-teacher, tdd"),
        (("--profile", "edge"), "not for detection"),
        (("--set", "pretraining=0.99"), "stage 3"),
    ],
)
def test_a_request_that_cannot_work_names_the_fix(cli, detection_demo, few, tmp_path, options, cause):
    outcome = cli("adapt", detection_demo / "source-model", few, "--out", tmp_path / "m", *options)
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_validate_needs_a_map_for_classes_that_the_model_lacks(cli, detection_demo, tmp_path):
    arguments = ("validate", detection_demo / "site.onnx", box_sets.voc(tmp_path))
    assert "does not know the class car, person" in cli(*arguments).err
    mapped = cli(
        *arguments, "--set", "rename_classes=car:Square", "--set", "keep_classes=square", "--json"
    ).json
    assert {name: one["boxes"] for name, one in mapped["per_class"].items()} == {"ring": 0, "square": 3}


def test_half_precision_trains(detection_demo, few, tmp_path):
    half, full = (
        candidate(adapt(detection_demo, few, tmp_path / precision, "tdd", precision=precision, steps=3).model)
        for precision in ("bf16", "fp32")
    )
    name = "roi_heads.box_predictor.cls_score.weight"
    assert 0 < (half[name] - full[name]).abs().max() < 0.02


@pytest.mark.parametrize(
    ("backbone", "pair", "source", "site", "classes"),
    [
        ("vgg16", "c2f", box_sets.cityscapes, box_sets.foggy_cityscapes, 8),
        ("resnet50", "s2c", box_sets.voc, box_sets.cityscapes, 1),
        ("resnet50", "k2c", box_sets.kitti, box_sets.cityscapes, 1),
        ("resnet50", "c2b", box_sets.cityscapes, box_sets.bdd100k, 7),
    ],
)
def test_the_papers_profiles_run(tmp_path, backbone, pair, source, site, classes):
    """Shrunk to run quickly. benchmarks/paper_profiles.py runs them at their own size."""
    profile = f"tdd-{pair}-{backbone}"
    paper = DetectorSettings.load(profile, None)
    assert (paper.model.size, paper.adapt.ema, paper.tdd.pretraining * paper.adapt.steps) == (
        600,
        0.9996,
        9000,
    )
    loop = {"batch_size": 1, "rois": 8, "lr": 1e-4, "trunk_lr": 1e-4}
    small = {
        "size": 32,
        "weights": "random",
        "pyramid_width": 16,
        "head_width": 32,
        "proposals": 10,
        "steps": 1,
    }
    trained = adaptctl.train(
        source(tmp_path / "source"), tmp_path / "m", profile=profile, settings=loop | small
    )
    images = adaptctl.prepare(site(tmp_path / "site"), tmp_path / "set", profile=profile).dataset
    adapted = adaptctl.adapt(
        trained.model, images, tmp_path / "a", source=tmp_path / "source", settings=loop | {"steps": 2}
    )
    assert (len(trained.classes), adapted.images) == (classes, 2 if pair == "c2b" else 3)
    assert adaptctl.validate(adapted.model, images).per_class["car"].boxes == adapted.images


def frozen_resnet():
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=FrozenBatchNorm2d)
    return FasterRCNN(backbone, 3, min_size=128, max_size=200)


def mobilenet():
    network = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3, min_size=128, max_size=200
    )
    network.train().backbone(torch.rand(4, 3, 64, 64))  # as if trained: its statistics become live
    return network


@pytest.mark.parametrize(
    ("build", "arch"),
    [(frozen_resnet, "fasterrcnn_resnet18_fpn"), (mobilenet, "fasterrcnn_mobilenet_v3_large_320_fpn")],
)
def test_an_imported_faster_rcnn_finds_what_torchvision_finds(cli, few, tmp_path, build, arch):
    torch.manual_seed(0)
    network = build().eval()
    torch.save({"model": network.state_dict()}, tmp_path / "best.pt")
    (tmp_path / "classes.txt").write_text("__background__\nring\nsquare\n")
    options = ("--arch", arch, "--classes", tmp_path / "classes.txt", "--size", 128, "--max-size", 200)
    assert cli("import", tmp_path / "best.pt", *options, "--out", tmp_path / "m", "--json").json[
        "classes"
    ] == ["ring", "square"]
    image = tmp_path / "wide.png"
    Image.effect_mandelbrot((300, 170), (-2, -1, 1, 1), 40).convert("RGB").save(image)
    with torch.no_grad():
        expected = network([to_tensor(Image.open(image))])[0]
    file = adaptctl.export_onnx(tmp_path / "m", tmp_path / "m.onnx", images=image).file
    (found,) = adaptctl.OnnxDetector(file).detect([image])
    assert found.scores[0] == pytest.approx(expected["scores"][0].item(), abs=0.01)
    gaps = np.abs(expected["boxes"][:10, None].numpy() - found.boxes_xyxy).max(axis=2).min(axis=1)
    assert np.median(gaps) < 0.5
    brief = {"steps": 1, "batch_size": 2, "rois": 8, "site_statistics": 0}
    two = shutil.copytree(few, tmp_path / "two", ignore=lambda _, names: sorted(names)[2:])
    assert adaptctl.adapt(tmp_path / "m", two, tmp_path / "a", settings=brief).deployed == "source"

    (tmp_path / "classes.txt").write_text("ring\nsquare\nstar\n")
    assert (
        "2 classes beside the background"
        in cli("import", tmp_path / "best.pt", *options, "--out", tmp_path / "n").err
    )


def test_a_detectors_page_shows_counts_over_time_and_boxes_before_and_after(browser, detection_demo):
    page, errors = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("console", lambda message: errors.append(message.text))
    page.goto((detection_demo / "site-model/report.html").as_uri())
    assert not errors
    assert page.inner_text("#verdict h2") == "Verdict: accept"
    assert page.locator("#pseudo-boxes polyline title").all_text_contents() == ["ring", "square"]
    assert "Agreement across views" in page.inner_text("#figures")
    listed = (detection_demo / "site-model/spot-check.csv").read_text().splitlines()[1:]
    assert page.locator("#changed small").all_inner_texts() == [line.split(",")[0] for line in listed]
    widths = page.eval_on_selector_all("#changed img", "images => images.map(image => image.naturalWidth)")
    assert widths == [96] * 2 * len(listed)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_reduced_detector_keeps_its_ap50(detection_demo, tmp_path, precision):
    file = adaptctl.export_onnx(detection_demo / "site-model", tmp_path / "m.onnx", **{precision: True}).file
    full, reduced = (
        adaptctl.validate(one, detection_demo / "site-images").ap50
        for one in (detection_demo / "site.onnx", file)
    )
    assert reduced == pytest.approx(full, abs=0.02)
    assert file.stat().st_size < 0.8 * (detection_demo / "site.onnx").stat().st_size


def test_megadetectors_boxes_are_shares_and_the_haze_lifting_is_drift(detection_demo, tmp_path):
    file, clear = detection_demo / "site.onnx", detection_demo / "source-images"
    assert adaptctl.predict(file, clear, tmp_path / "p.json", format="megadetector").drift.moved is True
    assert adaptctl.predict(file, detection_demo / "site-images", tmp_path / "p.csv").drift.moved is False
    first = json.loads((tmp_path / "p.json").read_text())["images"][0]
    [found] = adaptctl.OnnxDetector(file).detect([clear / first["file"]])
    x, y, width, height = np.array(first["detections"][0]["bbox"]) * (found.size * 2)
    assert [x, y, x + width, y + height] == pytest.approx(found.boxes_xyxy[0], abs=0.01)


def test_a_detector_is_gated_and_rolled_out(detection_demo, few, tmp_path):
    benchmark = {
        "model": str(detection_demo / "source-model"),
        "test": str(detection_demo / "site-images"),
        "metrics": ["ap50", "accuracy"],
    }
    (tmp_path / "gate.yaml").write_text(json.dumps({"baseline_seeds": 3, "benchmarks": {"boxes": benchmark}}))
    assert [one.passed for one in adaptctl.gate(tmp_path / "gate.yaml", record=True).checks] == [True, False]
    shutil.copytree(few, tmp_path / "sites/yard")
    assert not adaptctl.rollout(
        detection_demo / "source-model", tmp_path / "sites", tmp_path / "fleet", settings=BRIEF
    ).failed
    [table] = adaptctl.predict(tmp_path / "fleet", tmp_path / "sites", tmp_path / "daily").files
    assert table.read_text().startswith("path,label,score,error,x1,y1,x2,y2,site,model_id,captured")


def test_the_file_by_itself_finds_in_a_large_image_what_predict_finds(detection_demo, tmp_path):
    large = Image.open(detection_demo / "site-images/images/002.png").convert("RGB").resize((1200, 1080))
    large.save(tmp_path / "large.png")
    [found] = adaptctl.OnnxDetector(detection_demo / "site.onnx").detect([tmp_path / "large.png"])
    plain = onnxruntime.InferenceSession(detection_demo / "site.onnx", providers=["CPUExecutionProvider"])
    boxes, scores = plain.run(["boxes", "scores"], {"pixels": np.asarray(large)[None]})
    assert (scores > 0.5).any()
    np.testing.assert_allclose(boxes[scores > 0.5], found.at_least(0.5).boxes_xyxy, atol=3)


@pytest.mark.parametrize(
    "fault", ["every box moves by a third of a pixel", "the best box of one image is lost"]
)
def test_parity_fails_on_a_difference_that_the_other_boxes_would_hide(monkeypatch, detection_demo, fault):
    folder = open_model(detection_demo / "site-model")
    model, calls = TorchDetector(folder.weights(folder.description.deployed), torch.device("cpu")), []
    images, real = sorted(detection_demo.glob("site-images/images/*"))[2:8], model.detect_frame
    assert largest_box_difference(model, detection_demo / "site.onnx", images) < 1e-3

    def spoilt(frame):
        calls.append(found := real(frame))
        if "moves" in fault:
            return found._replace(boxes_xyxy=found.boxes_xyxy + np.float32([0.33, 0, 0, 0]))
        return found.where(np.arange(len(found.scores)) >= (len(calls) == 1))

    monkeypatch.setattr(model, "detect_frame", spoilt)
    with pytest.raises(adaptctl.CheckFailed, match="disagree on"):
        largest_box_difference(model, detection_demo / "site.onnx", images)


def test_a_fleet_of_detectors_takes_a_better_source_and_no_stale_spot_check(detection_demo, tmp_path):
    fleet = Fleet(tmp_path, detection_demo / "source-model")
    for file in sorted(detection_demo.glob("source-images/images/*"))[:36]:
        (fleet.cameras / "gate").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, fleet.cameras / "gate")
    poor = adaptctl.train(
        detection_demo / "source-images", tmp_path / "poor", profile="shapes", settings={"steps": 2}
    )
    fleet.roll_out(poor.model, settings={"steps": 1})
    older = tmp_path / "older.csv"
    older.write_text(f"path,check,label\n{file.name},c0000000,after\n")
    # So that the candidate cannot beat its source.
    unchanged = {"steps": 1, "lr": 1e-9, "trunk_lr": 1e-9, "site_statistics": 0}
    assert "new source takes" in fleet.roll_out(settings=unchanged).reasons[0]
    assert fleet.in_use() == open_model(fleet.source).model_id
    with pytest.raises(adaptctl.InputError, match="older candidate"):
        adaptctl.decide(fleet.gate / "model", labels=older)
    assert fleet.run_daily()[0].sites[0].moved is False
