"""A TDD step against the same step on stock torchvision, and the exported file against a plain one.

It needs the models that `detection.py --pairs aerial --seeds 0 --rows source tdd` leaves.
"""

import copy
import io
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import harness
import numpy as np
import onnxruntime
import torch

import adaptctl
from adaptctl.data.frames import load_frame
from adaptctl.methods.detection.interface import DetectorSetup
from adaptctl.methods.detection.tdd import Tdd
from adaptctl.models.classifier import batch_norms
from adaptctl.models.detector import faster_rcnn
from adaptctl.models.devices import Compute, choose_compute
from adaptctl.models.weights import load_tensors
from adaptctl.tasks.detection.labelled import labelled_frames
from adaptctl.tasks.table import open_model
from adaptctl.training.frames import Frames
from adaptctl.training.loop import Trainer

WARM_UP, STEPS, IMAGES = 3, 15, 40


def stock_network(weights, rois=None):
    network = faster_rcnn(weights.architecture, weights.classes, rois)
    load_tensors(network, weights.tensors)
    network.transform.resize = lambda image, target=None: (image, target)  # the views have their size already
    return network


def stock_step(task: DetectorSetup):
    """fp32, one forward pass for each view and branch. It has no perceiver, which flatters it."""
    student = stock_network(task.start, task.settings.adapt.rois).train()
    for layer in batch_norms(student):
        layer.eval()
    heads = torch.nn.ModuleList([student.roi_heads, copy.deepcopy(student.roi_heads)])
    teacher, teacher_heads = copy.deepcopy((student, heads))
    teacher.eval().rpn._post_nms_top_n["testing"] = 2 * task.settings.adapt.rois
    learning, averaged = (
        list(dict.fromkeys([*one.parameters(), *other.parameters()]))
        for one, other in ((student, heads), (teacher, teacher_heads))
    )
    optimizer = torch.optim.Adam(learning, 1e-5)

    def losses(head, views, targets):
        student.roi_heads = head
        placed = [view.place(one) for view, one in zip(views, targets, strict=False)]
        boxes = [{"boxes": one.boxes_xyxy, "labels": one.labels + 1} for one in placed]
        return sum(student([view.pixels / 255 for view in views], boxes).values())

    def step(batch):
        total = losses(heads[0], *zip(*batch.source, strict=True)) + losses(
            heads[1], *zip(*batch.target_like, strict=True)
        )
        for head, teacher_head in zip(heads, teacher_heads.eval(), strict=True):
            teacher.roi_heads = teacher_head
            with torch.no_grad():
                found = teacher([view.pixels / 255 for view in batch.site_weak])
            sure = [
                batch.source[0].targets._replace(
                    boxes_xyxy=one["boxes"][one["scores"] >= 0.7],
                    labels=one["labels"][one["scores"] >= 0.7] - 1,
                )
                for one in found
            ]
            total += losses(head, batch.site_strong, sure * 2)
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        with torch.no_grad():
            for own, students in zip(averaged, learning, strict=True):
                own.lerp_(students, 0.02)

    return step


def seconds_a_step(kind: str, data: Path, model: Path) -> float:
    """With the making of its views, which both share."""
    folder = open_model(model)
    weights, classes, recipe = folder.weights("source"), folder.description.classes, folder.recipe
    settings = recipe.replace(
        adapt=recipe.adapt.replace(steps=WARM_UP + STEPS),
        tdd=recipe.tdd.replace(pretraining=0, distillation=0),
    )
    site = Frames(sorted((data / "aerial/thermal-adapt/images").iterdir()), weights.framing)
    source, times = labelled_frames(folder.source_data(), classes, weights.framing), []
    with tempfile.TemporaryDirectory() as scratch:
        compute = choose_compute("cpu", "auto") if kind == "ours" else Compute(torch.device("cpu"), "fp32")
        trainer = Trainer(compute, 0, Path(scratch), lambda metrics, step: times.append(time.perf_counter()))
        task = DetectorSetup(weights, classes, site, source, settings, trainer)
        objective = Tdd(task)
        if kind == "ours":
            objective.adapt(task, "tdd")
        else:
            step, batches = stock_step(task), objective.batches(settings.adapt, 0)
            for number in range(WARM_UP + STEPS):
                step(batches[number])
                times.append(time.perf_counter())
    return (times[-1] - times[WARM_UP - 1]) / STEPS


def compare_files(data: Path, work: Path) -> None:
    model, file, test = work / "aerial-tdd-0", work / "aerial-tdd-0.onnx", data / "aerial/thermal-test"
    adaptctl.export_onnx(model, file, force=True)
    in_torch, in_onnx = (adaptctl.validate(one, test).ap50 for one in (model, file))
    print(f"AP50 in torch {100 * in_torch:.2f}, in the file {100 * in_onnx:.2f}")
    weights = open_model(model).weights("candidate")
    frames = [
        load_frame(path, weights.framing).pixels for path in sorted((test / "images").iterdir())[:IMAGES]
    ]
    as_floats, plain = (
        [np.ascontiguousarray(one.transpose(2, 0, 1), np.float32) / 255 for one in frames],
        io.BytesIO(),
    )
    with warnings.catch_warnings(action="ignore"):
        example = ([torch.from_numpy(as_floats[0])],)
        torch.onnx.export(
            stock_network(weights).eval(),
            example,
            plain,
            dynamo=False,
            input_names=["pixels"],
            dynamic_axes={"pixels": [1, 2]},
        )
    graphs = {
        "ours": (file.read_bytes(), [one[None] for one in frames]),
        "plain": (plain.getvalue(), as_floats),
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = {
        title: onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        for title, (graph, _) in graphs.items()
    }
    times = {title: [] for title in graphs}
    for index in range(IMAGES):  # in turn, so that both meet the same noise
        for title, session in sessions.items():
            started = time.process_time()
            session.run(None, {"pixels": graphs[title][1][index]})
            times[title].append(time.process_time() - started)
    for title, (graph, _) in graphs.items():
        harness.row(title, f"{len(graph) / 1e6:.2f} MB", f"{1000 * np.median(times[title]):.1f} ms an image")


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--only", choices=["ours", "stock"], help="time one step in this process")
    arguments = harness.start(options)
    work = arguments.work / "detection"
    if arguments.only:
        print(seconds_a_step(arguments.only, arguments.data, work / "aerial-source-0"))
        return
    # Each in a process of its own, since adaptctl tunes the allocator.
    ours, stock = (
        float(subprocess.check_output([sys.executable, *sys.argv, "--only", kind]).split()[-1])
        for kind in ("ours", "stock")
    )
    print(f"A TDD step: {ours:.2f} s, against {stock:.2f} s: {stock / ours:.1f}x")
    compare_files(arguments.data, work)


if __name__ == "__main__":
    main()
