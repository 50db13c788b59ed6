"""One data set, written in every format that adaptctl reads, as that format's tools lay it out.

Each writer takes a `Folder` and the scenes, and returns what to give as DATA, or None for the folder.
"""

import csv
import io
import json
from collections import defaultdict
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from box_sets import write_text

WIDTH, HEIGHT = 80, 64
SPLITS = {"train": "train", "held-out": "val", "test": "test"}


class Scene(NamedTuple):
    number: int
    """Decides its pixels."""
    camera: str
    stem: str
    """Cameras share these."""
    split: str
    label: str
    boxes: list

    @property
    def name(self):
        return f"{self.camera}/{self.stem}"

    @property
    def flat(self):
        return f"{self.camera}_{self.stem}"

    @property
    def subset(self):
        return SPLITS[self.split]


class Folder:
    def __init__(self, root, put_image):
        self.root, self._put_image = root, put_image

    def image(self, name, scene):
        self._put_image(self.root / name, scene)

    def text(self, name, text):
        write_text(self.root / name, text)
        return self.root / name

    def json(self, name, content):
        return self.text(name, json.dumps(content))

    def table(self, name, rows, separator=","):
        csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
        return self.text(name, text.getvalue())

    def lines(self, name, lines):
        return self.text(name, "".join(f"{line}\n" for line in lines))


def by_subset(scenes, names=SPLITS):
    subsets = defaultdict(list)
    for scene in scenes:
        subsets[names[scene.split]].append(scene)
    return subsets.items()


def box_classes(scenes):
    return sorted({box[0] for scene in scenes for box in scene.boxes})


def xywh(box):
    return [box[1], box[2], box[3] - box[1], box[4] - box[2]]


def coco_of(scenes, classes, name_of):
    boxes = [(scene, box) for scene in scenes for box in scene.boxes]
    return {
        "images": [
            {"id": s.number, "file_name": name_of(s), "width": WIDTH, "height": HEIGHT} for s in scenes
        ],
        "annotations": [
            {"id": n, "image_id": s.number, "category_id": 3 * classes.index(box[0]), "bbox": xywh(box)}
            for n, (s, box) in enumerate(boxes)
        ],
        "categories": [{"id": 3 * n, "name": name} for n, name in enumerate(classes)],
    }


def coco(out, scenes):
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"{subset}2017/{scene.name}.png", scene)
        content = coco_of(own, box_classes(scenes), lambda scene: f"{scene.name}.png")
        out.json(f"annotations/instances_{subset}2017.json", content)
        captions = [{"id": 1, "image_id": own[0].number, "caption": "a deer"}]
        out.json(
            f"annotations/captions_{subset}2017.json", {"images": content["images"], "annotations": captions}
        )


def coco_in_each_split(out, scenes):
    for subset, own in by_subset(scenes, SPLITS | {"held-out": "valid"}):
        for scene in own:
            out.image(f"{subset}/{scene.flat}.png", scene)
        out.json(
            f"{subset}/dataset.json", coco_of(own, box_classes(scenes), lambda scene: f"{scene.flat}.png")
        )


def yolo_rows(scene, classes, kind):
    for label, x1, y1, x2, y2 in scene.boxes:
        x1, y1, x2, y2 = x1 / WIDTH, y1 / HEIGHT, x2 / WIDTH, y2 / HEIGHT
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        values = {
            "box": (x, y, x2 - x1, y2 - y1),
            "pose": (x, y, x2 - x1, y2 - y1, x, y, 0, 0),
            "oriented": (x, y1, x2, y, x, y2, x1, y),
        }[kind]
        yield " ".join(map(str, (classes.index(label), *values)))


def yolo(out, scenes, kind="box"):
    classes = box_classes(scenes)
    for scene in scenes:
        out.image(f"images/{scene.subset}/{scene.name}.png", scene)
        out.lines(f"labels/{scene.subset}/{scene.name}.txt", yolo_rows(scene, classes, kind))
    described = {subset: f"images/{subset}" for subset, _ in by_subset(scenes)}
    out.json("data.yaml", {"path": "/content/set", "names": classes, **described, **POSE.get(kind, {})})


POSE = {"pose": {"kpt_shape": [2, 2]}}


def yolo_pose(out, scenes):
    yolo(out, scenes, "pose")


def yolo_oriented(out, scenes):
    yolo(out, scenes, "oriented")


def yolo_lists(out, scenes):
    classes = box_classes(scenes)
    for scene in scenes:
        out.image(f"set/images/{scene.name}.png", scene)
        out.lines(f"set/labels/{scene.name}.txt", yolo_rows(scene, classes, "box"))
    lists = {}
    for number, (subset, own) in enumerate(by_subset(scenes)):
        lists[subset] = out.lines(
            f"set/part{number}.txt", (f"D:\\set\\images\\{s.name}.png" for s in own)
        ).name
    return out.json("configs/deer.yaml", {"path": "../set", "names": dict(enumerate(classes)), **lists})


def voc(out, scenes):
    for scene in scenes:
        out.image(f"JPEGImages/{scene.name}.png", scene)
        objects = "".join(
            f"<object><name>{escape(label)}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, x1, y1, x2, y2 in scene.boxes
        )
        out.text(f"Annotations/{scene.name}.xml", f"<annotation>{objects}</annotation>")
    for subset, own in by_subset(scenes):
        out.lines(f"ImageSets/Main/{subset}.txt", (scene.name for scene in own))
    out.lines("ImageSets/Main/trainval.txt", (scene.name for scene in scenes if scene.split != "test"))
    out.lines("ImageSets/Main/car_val.txt", (f"{scene.name} -1" for scene in scenes[:3]))


def kitti(out, scenes):
    for scene in scenes:
        out.image(f"training/image_2/{scene.flat}.png", scene)
        rows = (f"{label} 0 0 0 {x1} {y1} {x2} {y2} 1 1 1 1 1 1 0" for label, x1, y1, x2, y2 in scene.boxes)
        out.lines(f"training/label_2/{scene.flat}.txt", rows)
    for subset, own in by_subset(scenes):
        out.lines(f"ImageSets/{subset}.txt", (scene.flat for scene in own))


def cityscapes(out, scenes):
    for scene in scenes:
        place = f"{scene.subset}/{scene.camera}/{scene.flat}"
        out.image(f"leftImg8bit/{place}_leftImg8bit.png", scene)
        objects = [{"label": box[0], "polygon": [box[1:3], box[3:5]]} for box in scene.boxes]
        out.json(
            f"gtFine/{place}_gtFine_polygons.json",
            {"imgWidth": WIDTH, "imgHeight": HEIGHT, "objects": objects},
        )


def bdd_labels(scene):
    corners = ("x1", "y1", "x2", "y2")
    return [{"category": box[0], "box2d": dict(zip(corners, box[1:], strict=True))} for box in scene.boxes]


def bdd100k(out, scenes):
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"images/100k/{subset}/{scene.flat}.png", scene)
        out.image(f"images/10k/train/{own[0].flat}.png", own[0])
        frames = [{"name": f"{scene.flat}.png", "labels": bdd_labels(scene)} for scene in own]
        out.json(f"labels/det_20/det_{subset}.json", frames)


def bdd100k_by_frame(out, scenes):
    for scene in scenes:
        out.image(f"images/100k/{scene.subset}/{scene.flat}.png", scene)
        content = {"name": scene.flat, "frames": [{"objects": bdd_labels(scene)}]}
        out.json(f"labels/100k/{scene.subset}/{scene.flat}.json", content)


def cvat(out, scenes, tags=False):
    entries, subsets = [], {"train": "Train", "held-out": "Validation", "test": "Test"}
    for scene in scenes:
        out.image(f"images/{subsets[scene.split]}/{scene.name}.png", scene)
        shapes = f"<tag label={quoteattr(scene.label)}/>"
        for label, x1, y1, x2, y2 in () if tags else scene.boxes:  # each as if it had been turned upright
            x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, (y2 - y1) / 2, (x2 - x1) / 2
            shapes += (
                f'<box label={quoteattr(label)} xtl="{x - across}" ytl="{y - down}" xbr="{x + across}" '
                f'ybr="{y + down}" rotation="270"/>'
            )
        entries.append(
            f'<image name={quoteattr(scene.name + ".png")} subset="{subsets[scene.split]}">{shapes}</image>'
        )
    out.lines("annotations.xml", ["<annotations>", *entries, "</annotations>"])


def labelme(out, scenes):
    for scene in scenes:
        out.image(f"{scene.subset}/{scene.name}.png", scene)
        shapes = [{"label": b[0], "points": [b[3:5], b[1:3]], "shape_type": "rectangle"} for b in scene.boxes]
        out.json(f"{scene.subset}/{scene.name}.json", {"shapes": shapes, "imagePath": "old.jpg"})


def imagefolder(out, scenes):
    classes = box_classes(scenes)
    for subset, own in by_subset(scenes, SPLITS | {"held-out": "dev"}):
        rows = []
        for scene in own:
            out.image(f"data/{subset}/{scene.name}.png", scene)
            objects = {
                "bbox": list(map(xywh, scene.boxes)),
                "categories": [classes.index(b[0]) for b in scene.boxes],
            }
            rows.append(json.dumps({"file_name": f"{scene.name}.png", "objects": objects}))
        out.lines(f"data/{subset}/metadata.jsonl", rows)
    names = [f"        '{number}': {json.dumps(name)}" for number, name in enumerate(classes)]
    out.lines(
        "README.md", ["---", "features:", "  - class_label:", "      names:", *names, "license: mit", "---"]
    )


def box_table(out, scenes):
    for subset, own in by_subset(scenes):
        rows = [("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")]
        for scene in own:
            out.image(f"images/{scene.name}.png", scene)
            rows += [(f"{scene.name}.png", WIDTH, HEIGHT, *box) for box in scene.boxes or [[""] * 5]]
        out.table(f"{subset}_labels.csv", rows)


def class_folders(out, scenes):
    names = {"train": "seg_train/seg_train", "held-out": "seg_val", "test": "seg_test"}
    for scene in scenes:
        out.image(f"images/{names[scene.split]}/{scene.label}/{scene.flat}.png", scene)


def class_folders_with_lists(out, scenes):
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"images/{scene.label}/{scene.flat}.png", scene)
        out.lines(f"meta/{subset}.txt", (f"{scene.label}/{scene.flat}" for scene in own))


def table(out, scenes):
    for scene in scenes:
        out.image(f"photos/{scene.name}.png", scene)
    rows = [(scene.stem, scene.camera, scene.label, scene.subset) for scene in scenes]
    return out.table("labels.csv", [("File", "RelativePath", "Species", "Data set"), *rows], ";")


def one_hot_tables(out, scenes):
    classes = sorted({scene.label for scene in scenes} | {"hare", "stoat"})
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"{subset}/{scene.name}.png", scene)
        rows = [(f"{scene.name}.png", *(int(name == scene.label) for name in classes)) for scene in own]
        out.table(f"{subset}/_classes.csv", [("filename", *classes), *rows])


def label_lists(out, scenes):
    classes = sorted({scene.label for scene in scenes})
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"images/{scene.name}.png", scene)
        out.lines(f"{subset}.txt", (f"{scene.name}.png {classes.index(scene.label)}" for scene in own))
    out.lines("classes.txt", (f"{number}: {name}" for number, name in enumerate(classes)))


def camera_traps(out, scenes):
    classes = sorted({scene.label for scene in scenes})
    for subset, own in by_subset(scenes):
        for scene in own:
            out.image(f"{scene.name}.png", scene)
        content = {
            "images": [{"id": s.name, "file_name": f"{s.name}.png", "location": s.camera} for s in own],
            "annotations": [
                {"id": s.flat, "image_id": s.name, "category_id": classes.index(s.label)} for s in own
            ],
            "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        }
        out.json(f"cis_{subset}_annotations.json", content)


def cvat_tags(out, scenes):
    cvat(out, scenes, tags=True)


def imagefolder_labels(out, scenes):
    for subset, own in by_subset(scenes, SPLITS | {"held-out": "validation"}):
        for scene in own:
            out.image(f"{subset}/{scene.name}.png", scene)
        rows = (json.dumps({"file_name": f"{scene.name}.png", "label": scene.label}) for scene in own)
        out.lines(f"{subset}/metadata.jsonl", rows)


OF_BOXES = {
    coco: "coco",
    coco_in_each_split: "coco",
    yolo: "yolo",
    yolo_pose: "yolo",
    yolo_oriented: "yolo",
    yolo_lists: "yolo",
    voc: "voc",
    kitti: "kitti",
    cityscapes: "cityscapes",
    bdd100k: "bdd100k",
    bdd100k_by_frame: "bdd100k",
    cvat: "cvat",
    labelme: "labelme",
    imagefolder: "imagefolder",
    box_table: "box-table",
}
OF_CLASSES = {
    class_folders: "folders",
    class_folders_with_lists: "folders",
    table: "table",
    one_hot_tables: "table",
    label_lists: "list",
    camera_traps: "coco",
    cvat_tags: "cvat",
    imagefolder_labels: "imagefolder",
}
