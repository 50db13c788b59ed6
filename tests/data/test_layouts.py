"""Folders and files as tools really lay them out: each is read right, or refused with its cause."""

import json
from collections import Counter

import pytest
from box_sets import write_text
from PIL import Image

import adaptctl
from adaptctl.data.class_lists import read_class_list
from adaptctl.data.manifest import read_manifest

ROW, OTHER_ROW = "0 0.25 0.5 0.2 0.4", "1 0.25 0.5 0.2 0.4"
BOX = (30, 30, 70, 70)


def lay_out(root, images, files=None):
    """`images` is names with spaces between, or a list. Each is 200 x 100, and no two are alike."""
    for number, name in enumerate(images.split() if isinstance(images, str) else images):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), (9 * number % 256, 90, 160)).save(root / name)
    for name, content in (files or {}).items():
        write_text(root / name, content if isinstance(content, str) else json.dumps(content))
    return root


@pytest.fixture
def read(tmp_path):
    """For each image that is kept: its split, and its class or its boxes. Nothing is held out by a draw."""

    def run(images, files=None, given="", **options):
        data = lay_out(tmp_path / "data", images, files) / given
        run.result = adaptctl.prepare(data, tmp_path / "out", settings={"held_out": 0}, force=True, **options)
        return {
            s.path: (
                s.split,
                s.label if run.result.task == "classification" else [box[:5] for box in s.boxes],
            )
            for s in read_manifest(tmp_path / "out/dataset.json").samples
        }

    return run


def splits(found):
    return {path: split for path, (split, _) in found.items()}


def coco(*names, bbox=(30, 30, 40, 40), **more):
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": bbox, **more} for n in range(len(names))],
        "categories": [{"id": 1, "name": "deer"}],
    }


def voc(more=""):
    corners = "<bndbox><xmin>30</xmin><ymin>30</ymin><xmax>70</xmax><ymax>70</ymax></bndbox>"
    return f"<annotation><object><name>deer</name>{corners}{more}</object></annotation>"


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("Training", "Validation", "held-out"),
        ("train", "dev", "held-out"),
        ("train", "eval", "held-out"),
        ("train", "hold-out", "held-out"),
        ("training_set", "test_set", "test"),
        ("TrainSet", "testset", "test"),
        ("train2017", "test-dev2017", "test"),
        ("obj_Train_data", "obj_Validation_data", "held-out"),
        ("VisDrone2019-DET-train", "VisDrone2019-DET-val", "held-out"),
        ("trainval", "test", "test"),
        ("test/train", "test/val", "held-out"),
    ],
)
@pytest.mark.parametrize("task", ["classes", "boxes"])
def test_a_subset_is_known_under_any_tools_name(read, train, other, split, task):
    images = [f"{train}/deer/1.jpg", f"{train}/fox/1.jpg", f"{other}/deer/1.jpg"]
    files = {name.replace(".jpg", ".xml"): voc() for name in images if task == "boxes"}
    assert splits(read(images, files)) == dict(zip(images, ("train", "train", split), strict=True))


YOLO = {"labels/a.txt": ROW, "labels/b.txt": ROW, "labels/c.txt": ROW, "classes.txt": "deer"}
ABC = "images/a.jpg images/b.jpg images/c.jpg"


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "images/a.jpg\n", "Val.txt": "/home/kim/set/images/b.jpg\r\n", "test.txt": "c\n"},
        {"val.txt": "b.jpg", "test.txt": "c.jpg"},
        {"deer_val.txt": "b.jpg", "test.txt": "c.jpg"},
        {"val.txt": "b.jpg", "test.txt": "c.jpg", "data.yaml": "train: images\nval: images"},
        {"train.txt": "a.jpg\nb.jpg\nc.jpg", "valid_list.txt": "b.jpg", "test.txt": "b.jpg\nc.jpg"},
        {
            "autosplit_train.txt": "./images/a.jpg",
            "autosplit_val.txt": "./images/b.jpg",
            "autosplit_test.txt": "c.jpg",
        },
        {
            "1.txt": "a.jpg",
            "2.txt": "b.jpg",
            "3.txt": "c.jpg",
            "d.yml": "nc: 1\ntrain: [1.txt]\nval: 2.txt\ntest: 3.txt",
        },
        {
            "1.txt": "a.jpg",
            "2.txt": "b.jpg",
            "3.txt": "c.jpg",
            "obj.data": "train = d/1.txt\nvalid=d/2.txt\ntest=3.txt",
        },
        {"splits.json": {"train": ["a.jpg"], "val": ["b"], "test": ["images/c.jpg"]}},
        {"split.json": {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}},
        {"images.csv": "image;Subset\na;TRAIN\nb;Validation\nc;test"},
        {"split.txt": "a.jpg train\nb.jpg val\nc.jpg test"},
        {"val.csv": "id\nb", "test.csv": "c.jpg"},
    ],
)
def test_a_split_is_read_from_whatever_lists_it(read, files):
    found = splits(read(ABC, YOLO | files))
    assert found == {"images/a.jpg": "train", "images/b.jpg": "held-out", "images/c.jpg": "test"}


@pytest.mark.parametrize(
    ("given", "file", "text"),
    [
        ("set", "set/data.yaml", "train: images/jan\nval: images/feb"),
        ("set", "set/data.yaml", "train: ../images/jan\nval: ../images/feb/"),
        ("set/data.yaml", "set/data.yaml", "path: C:\\sets\\deer\ntrain: images\\jan\nval: [images\\feb]"),
        ("set/data.yaml", "set/data.yaml", "train: images\nval: images/feb\ntest: images/gone"),
        ("cfg/data.yaml", "cfg/data.yaml", "path: ../set\ntrain: images/jan\nval: images/feb"),
        ("cfg", "cfg/data.yaml", "path: {root}/set\ntrain: images/jan\nval: images/feb"),
        ("cfg/data.yaml", "cfg/data.yaml", "train: {root}/set/images/jan\nval: {root}/set/images/feb"),
    ],
)
def test_data_yaml_says_where_each_split_is(read, tmp_path, given, file, text):
    files = {"set/labels/jan/a.txt": ROW, "set/labels/feb/a.txt": ROW}
    files[file] = text.format(root=tmp_path / "data") + "\nnames: [deer]"
    found = read("set/images/jan/a.jpg set/images/feb/a.jpg", files, given)
    assert splits(found) == {"images/jan/a.jpg": "train", "images/feb/a.jpg": "held-out"}


def test_an_annotation_files_name_outranks_its_images_folder(read):
    files = {"all.json": coco("a.jpg", "b.jpg"), "train.json": coco("a.jpg"), "val.json": coco("b.jpg")}
    assert splits(read("train/a.jpg train/b.jpg", files)) == {
        "train/a.jpg": "train",
        "train/b.jpg": "held-out",
    }


def test_one_folder_for_both_splits_is_no_split(read):
    files = YOLO | {"data.yaml": "train: images\nval: images\nnames: [deer]"}
    assert (set(splits(read(ABC, files)).values()), read.result.split_by) == ({"train"}, [])


def test_a_training_copy_of_a_test_image_is_not_trained_on(read, tmp_path):
    root = lay_out(tmp_path / "data", "train/a/1.png train/a/2.png train/b/1.png val/a/3.png test/b/4.png")
    (root / "train/a/copy.png").write_bytes((root / "val/a/3.png").read_bytes())
    (root / "train/b/copy.png").write_bytes((root / "test/b/4.png").read_bytes())
    assert Counter(splits(read([])).values()) == {"train": 3, "held-out": 2, "test": 2}


CLASS_TREES = {
    "images/deer/1.jpg images/fox/1.jpg masks/deer/1.png": "train deer, train fox",
    "deer/images/1.jpg deer/masks/1.png fox/images/1.jpg": "train deer, train fox",
    "deer/1.png deer/1_mask.png fox/1.png unlabeled/1.png test/1.png images/1.png": "train deer, train fox",
    "deer/train/1.jpg deer/val/1.jpg fox/train/1.jpg": "train deer, held-out deer, train fox",
    "train/deer/1.jpg train/fox/1.jpg unlabelled/1.jpg val/fox/1.jpg": "train deer, train fox, held-out fox",
    "train/deer/1.jpg train/fox/1.jpg to_predict/1.jpg test/1.jpg": "train deer, train fox",
    "deer/1.jpg fox/1.jpg val/fox/1.jpg": "train deer, train fox, held-out fox",
    "eval/a/1.jpg train/a/1.jpg val/a/1.jpg": "test a, train a, held-out a",
    "bus/1.jpg car/1.jpg train/1.jpg": "train bus, train car, train train",
    "train/bus/1.jpg train/train/1.jpg val/train/1.jpg": "train bus, train train, held-out train",
    "invalid/1.jpg valid/1.jpg": "train invalid, train valid",
    "mask/1.jpg no_mask/1.jpg": "train mask, train no_mask",
    "test_tube/1.jpg train_station/1.jpg": "train test_tube, train train_station",
}


@pytest.mark.parametrize(("images", "expected"), CLASS_TREES.items())
def test_only_a_class_is_taken_for_a_class(read, images, expected):
    found = read(images)
    assert ", ".join(" ".join(one) for one in found.values()) == expected
    assert sum(read.result.left_out.values()) == len(images.split()) - len(found)


CAMERAS = "cam1/a.jpg cam2/b.jpg"
CLASSES = "deer/a.jpg fox/b.jpg"


@pytest.mark.parametrize(
    ("images", "files", "cause"),
    [
        ("images/a.jpg", {}, "no class folders"),
        ("images/a.jpg masks/a.png", {}, "no class folders"),
        ("train/a.jpg to_predict/b.jpg", {}, "no class folders"),
        ("train/a.jpg val/b.jpg unlabelled/c.jpg", {}, "no class folders"),
        ("train/deer/a.jpg check/deer/b.jpg", {}, "check lies beside a split"),
        ("learn/deer/a.jpg val/deer/b.jpg", {}, "learn lies beside a split"),
        ("train/a.jpg check/b.jpg", {"train/a.xml": voc(), "check/b.xml": voc()}, "check lies beside"),
        ("train/deer/a.jpg train/fox/b.jpg val/c.jpg", {}, "validation split .* val has no labels"),
        (
            "train/a.jpg valid/b.jpg",
            {"valid/_a.json": coco("b.jpg")},
            "training split .* train has no labels",
        ),
        ("train/a.jpg valid/b.jpg", {"train/_a.json": "", "valid/_a.json": coco("b.jpg")}, "train/_a.json"),
        (
            "a.jpg b.jpg",
            {"train.json": json.dumps(coco("a.jpg"))[:-40], "val.json": coco("b.jpg")},
            "train.json",
        ),
        ("a.jpg b.jpg", {"train.json": coco("gone.jpg"), "val.json": coco("b.jpg")}, "none of .* train.json"),
        ("a.jpg b.jpg", {"train.csv": "id,what\na,x", "val.csv": "id,label\nb,fox"}, "train.csv"),
        (ABC, YOLO | {"data.yaml": "names: [deer]\ntrain: images\nval: val.txt"}, "it names val.txt"),
        (ABC, YOLO | {"val.txt": "x.jpg"}, r"split in .*val\.txt cannot be read"),
        (ABC, YOLO | {"train_test_split.txt": "1 0\n2 1"}, "train_test_split.txt cannot be read"),
        (
            ABC,
            YOLO
            | {
                f"{n}/{s}.txt": f"{'abc'[(n + (s == 'val')) % 3]}.jpg"
                for n in range(3)
                for s in ("train", "val")
            },
            "folds",
        ),
        ("deer/1.jpg fox/1.jpg", {"val.txt": "1.jpg"}, "could mean deer/1.jpg, fox/1.jpg"),
        (
            CAMERAS,
            {"e.json": [{"data": {"image": "/up/a.jpg"}, "result": [{"from_name": "l"}]}]},
            "Label Studio",
        ),
        (CAMERAS, {"e.json": [{"image": "a.jpg", "annotations": [{"coordinates": {"x": 1}}]}]}, "CreateML"),
        (CAMERAS, {"labelTxt/a.txt": "1 1 9 1 9 9 1 9 plane 0"}, "DOTA"),
        (CAMERAS, {"cam1/a.json": {"objects": [{"bbox": [1, 2, 3, 4]}]}}, r"a\.json .* does not read"),
        (CAMERAS, {"t.csv": "file,label,x,y,w,h\na.jpg,deer,1,2,3,4"}, "t.csv .* does not read"),
        (
            "train/a.jpg",
            {"train/a.txt": ROW, "d.yaml": "names: [a]\ntrain: train\nval: valid"},
            "it names valid",
        ),
        (CAMERAS, {"annotations.xml": ""}, "annotations.xml .*empty"),
        (CAMERAS, {"labels.csv": "file,label\na.jpg,"}, "no row with both"),
        (CAMERAS, {"l.csv": "file,deer,fox,hare\na.jpg,n/a,0,0\nb.jpg,0,1,0"}, "Line 2 .* column deer"),
        (CAMERAS, {"train.csv": "file,label\na.jpg,deer", "val.csv": "file,label"}, "val.csv.* no image"),
        (ABC, YOLO | {"val.txt": ""}, "val.txt cannot be read: it lists no image"),
        ("a.jpg", {"x.json": coco("a.jpg") | {"categories": [{"id": 1, "name": None}]}}, "has no name"),
        ("a.jpg", {"a.txt": ROW, "classes.csv": 'id,name\n0,"deer\nfox"'}, "no name under its header"),
        (CAMERAS, {"metadata.parquet": "PAR1"}, "Parquet"),
        (CAMERAS, {"labels.csv": "file,animal\na.jpg,deer"}, "without the columns path and label"),
        (CAMERAS, {"all.csv": "file,label,bbox\na.jpg,deer,[1 2 3 4]"}, "does not read"),
        (CLASSES, {"labels.csv": "file,label\na.jpg,deer\nb.jpg,deer"}, "other classes than their folders"),
        (CAMERAS, {"_classes.csv": "file,deer,fox\na.jpg,1,1\nb.jpg,0,1"}, "more than one class: line 2"),
        ("a.jpg a.png", {"l.csv": "id,label\na,deer"}, "could mean a.jpg, a.png"),
        ("images/cam1/a.jpg", {"labels/cam2/a.txt": ROW, "classes.txt": "deer"}, "None of the images"),
        ("annotations/masks/a.png", {"annotations/x.json": coco("a.jpg")}, "None of the images"),
        ("a.jpg", {"a.txt": OTHER_ROW, "classes.txt": "1 deer\n2 fox"}, "from 0 or from 1"),
        ("a.jpg", {"a.txt": ROW + " 1.57", "classes.txt": "deer"}, "neither a box nor a polygon"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, images, files, cause):
    with pytest.raises(adaptctl.InputError, match=cause):
        read(images, files)


@pytest.mark.parametrize(
    "files",
    [
        {"deer/a.txt": "2 deer stand in a field, at dusk, in the rain, behind an old wooden fence"},
        {"metadata.jsonl": {"file_name": "deer/a.jpg", "text": "a deer"}},
        {"metadata.csv": "file_name,caption\ndeer/a.jpg,a deer"},
        {"answers.csv": "path,label,score,error\ndeer/a.jpg,fox,0.6,"},
        {"sample_submission.csv": "id,label\na,0\nb,0"},
        {
            "md.json": {
                "detection_categories": {},
                "images": [{"file": "deer/a.jpg", "detections": [{"bbox": []}]}],
            }
        },
        {"quality.csv": "file,dark,blurred\na.jpg,1,1\nb.jpg,0,0"},
        {"labels.csv": "file,label\na.jpg,7\nb.jpg,3"},
        {"some.csv": "file,label\na.jpg,Deer"},
        {"dataset.json": {"title": "ours"}, "notes.yaml": "a: [", "training_notes.txt": "It went well."},
    ],
)
def test_other_files_among_class_folders_do_no_harm(read, files):
    assert read(CLASSES, files) == {"deer/a.jpg": ("train", "deer"), "fox/b.jpg": ("train", "fox")}


TABLES = [
    "image_name,label_name\na,deer\nb,fox",
    "id,breed\na,deer\nb,fox",
    "folder,filename,class\ncam1,a.jpg,deer\ncam2/,b.JPG,fox",
    "File,RelativePath,Folder,Species\na.jpg,cam1,data,deer\nb.jpg,cam2,data,fox",
    "filename,path,label\na.jpg,cam1/a.jpg,deer\nb.jpg,cam2/b.jpg,fox",
    "filename, deer, fox, Unlabeled\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0",
    "image;age;deer;fox\na;30;1,0;0E+00\nb;45;0.0;1.0",
    "path,label\r\na.jpg\r,deer\r\r\nb.jpg,fox\r\r\n",
    "path,label\ra.jpg,deer\rb.jpg,fox",
]


@pytest.mark.parametrize("text", TABLES)
@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_tables_as_tools_export_them(read, text, given):
    found = read(CAMERAS, {"labels.csv": text}, given)
    assert found == {"cam1/a.jpg": ("train", "deer"), "cam2/b.jpg": ("train", "fox")}


@pytest.mark.parametrize("cell", ['"a\rb.jpg"', "a\rb.jpg"])
def test_a_cr_in_a_name_is_part_of_it(read, cell):
    found = read(["a\rb.jpg", "b.jpg"], {"labels.csv": f"path,label\n{cell},deer\nb.jpg,fox\n"})
    assert found == {"a\rb.jpg": ("train", "deer"), "b.jpg": ("train", "fox")}


@pytest.mark.parametrize(
    "column", ["is_valid\na,x,False\nb,y,True", "is_train\na,x,1\nb,y,0", "Set\na,x,\nb,y,dev"]
)
def test_a_table_marks_its_split_in_many_ways(read, column):
    assert splits(read("a.jpg b.jpg", {"t.csv": f"id,label,{column}"})) == {
        "a.jpg": "train",
        "b.jpg": "held-out",
    }


def test_a_kaggle_download(read):
    files = {
        "train.csv": "id,label\n1,deer\n2,fox",
        "test.csv": "id\n3",
        "sample_submission.csv": "id,label\n3,fox",
    }
    found = read("train_images/1.jpg train_images/2.jpg test_images/3.jpg", files)
    assert found == {"train_images/1.jpg": ("train", "deer"), "train_images/2.jpg": ("train", "fox")}


KEYPOINTS = coco("a.jpg", bbox=[1, 1, 9, 9], keypoints=[5, 5, 2])
CVAT = '<annotations><image name="a.jpg" width="200" height="100">{}</image></annotations>'
TURNED = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("images", "files", "given"),
    [
        ("a.jpg", {"dataset.json": coco("a.jpg")}, ""),
        ("a.jpg", {"x.json": coco("a.png")}, ""),
        ("pics/a.jpg", {"x.json": coco("export_2026/a.jpg")}, ""),
        ("a.jpg", {"x.json": coco("a.jpg", bbox=[], segmentation=[[30, 30, 70, 40, 50, 70]])}, ""),
        (
            "train2017/a.jpg annotations/panoptic_train2017/a.png",
            {"annotations/x.json": coco("a.jpg")},
            "annotations/x.json",
        ),
        (
            "images/a.png annotations/stuff/a.png masks/a.png",
            {"annotations/x.json": coco("a.png")},
            "annotations/x.json",
        ),
        (
            "a.jpg",
            {"x.json": coco("a.jpg"), "keypoints.json": KEYPOINTS, "labels.json": coco("a.jpg", bbox=None)},
            "",
        ),
        (
            "images/a.jpg masks/a.png",
            {"labels/a.txt": ROW, "captions/a.txt": "1 deer in 2 fields of hay", "k.names": "deer"},
            "",
        ),
        (
            "images/a.jpg",
            {"labels/a.txt": ROW, "keypoints/a.txt": "0 .1 .1 .2 .2", "classes.txt": "deer"},
            "",
        ),
        ("raw/a.jpg", {"boxes_v2/a.txt": ROW + " 0.93", "classes.txt": "deer"}, ""),
        ("a.jpg", {"a.txt": ROW + " 0.25 0.45 2" * 2, "classes.txt": "deer"}, ""),
        ("a.jpg", {"a.txt": ROW + " 0 0 0" * 3, "classes.txt": "deer"}, ""),
        ("a.jpg", {"a.txt": ROW + " 0.9 0.9", "d.yaml": "kpt_shape: [1, 2]\nnames: [deer]"}, ""),
        ("a.jpg", {"a.txt": ROW, "classes.txt": "deer", "a.json": {"shapes": [], "imagePath": "a.jpg"}}, ""),
        ("a.jpg", {"a.jpg.xml": voc(TURNED)}, ""),
        (
            "a.jpg",
            {"a.xml": CVAT.format('<polygon label="deer" points="30,30;70,40;50,70"/><points label="eye"/>')},
            "a.xml",
        ),
        (
            "a.jpg",
            {"x.xml": CVAT.format('<ellipse label="deer" cx="50" cy="50" rx="20" ry="20" rotation="45"/>')},
            "",
        ),
        (
            "a.jpg",
            {"x.xml": CVAT.format('<mask label="deer" left="30" top="30" width="40" height="40"/>')},
            "",
        ),
        ("a.jpg", {"x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,deer,0.15,0.35,0.3,0.7"}, ""),
    ],
)
def test_one_box_among_other_things(read, images, files, given):
    assert read(images, files, given) == {images.split()[0]: ("train", [("deer", *BOX)])}


def test_a_turned_box_becomes_the_upright_one_around_it(read):
    files = {"x.json": coco("a.jpg", bbox=[60, 45, 80, 10], attributes={"rotation": 30})}
    # Half the width is 40 cos 30 + 5 sin 30, and half the height 40 sin 30 + 5 cos 30.
    assert read("a.jpg", files)["a.jpg"][1] == [("deer", 62.86, 25.67, 137.14, 74.33)]


def test_cvats_tracks_give_each_frame_its_boxes(read):
    box = '<box frame="{}" outside="{}" xtl="30" ytl="30" xbr="70" ybr="70"/>'
    text = f'<annotations><track label="deer">{box.format(1, 0)}{box.format(2, 1)}</track>'
    text += "<meta><task><stop_frame>2</stop_frame></task></meta></annotations>"
    found = read([f"images/frame_00000{n}.PNG" for n in range(3)], {"annotations.xml": text})
    assert [boxes for _, boxes in found.values()] == [[], [("deer", *BOX)], []]


@pytest.mark.parametrize(
    "files",
    [
        {"labels/cam2/1.txt": ROW, "labels/cam1/2.txt": ROW, "labels/cam2/2.txt": ROW, "classes.txt": "deer"},
        {"x.json": coco("D:/traps/cam2/1.jpg", "D:/traps/cam1/2.jpg", "D:/traps/cam2/2.jpg")},
        {"cam1.json": coco("2.jpg"), "cam2.json": coco("1.jpg", "2.jpg")},
        {"images/cam2/x.json": coco("1.jpg", "2.jpg")},
    ],
)
def test_boxes_never_move_to_another_cameras_file(read, files):
    found = read("images/cam1/1.jpg images/cam1/2.jpg images/cam2/2.jpg", files)
    assert (found.get("images/cam1/1.jpg", ("", []))[1], found["images/cam2/2.jpg"][1]) == (
        [],
        [("deer", *BOX)],
    )
    assert len(read.result.repairs["annotations without their image, dropped"]) == 1


def test_camera_traps_with_empty_frames_and_species_that_lack_a_box(read):
    content = coco("a.jpg", "b.jpg", "c.jpg")
    content["categories"].append({"id": 0, "name": "empty"})
    content["annotations"][1:] = [{"image_id": 1, "category_id": 0}, {"image_id": 2, "category_id": 1}]
    found = read("a.jpg b.jpg c.jpg", {"x.json": content})
    assert (found, read.result.classes) == (
        {"a.jpg": ("train", [("deer", *BOX)]), "b.jpg": ("train", [])},
        ["deer"],
    )
    assert read.result.repairs == {"images with a label but no box, left out": ["c.jpg"]}
    assert [label for _, label in read([], profile="edge").values()] == ["deer", "empty", "deer"]


LISTS = [
    "# classes\ndeer\nfox\n",
    "id,name\n0,deer\n1,fox\n",
    "Our classes;;\nName;Colour;ID\nfox;red;1\ndeer;brown;0\n;;",
    "class_id class_name\n1 deer\n2 fox",
    "classes\ndeer\nfox",
    "1 deer\n2 fox\n",
    "1. deer\n2. fox\n",
    "0: 'deer',\n1: 'fox'",
    "fox\t1\ndeer\t0",
    "deer, fox",
]


@pytest.mark.parametrize("text", LISTS)
def test_class_lists_with_headers_and_numbers(read, tmp_path, text):
    found = read("a.jpg b.jpg", {"a.txt": ROW, "b.txt": OTHER_ROW, "classes.txt": text})
    assert [boxes[0][0] for _, boxes in found.values()] == ["deer", "fox"]
    assert read_class_list(tmp_path / "data/classes.txt") == read.result.classes == ["deer", "fox"]


@pytest.mark.parametrize(
    ("text", "indices", "names"),
    [
        ("N/A\ndeer\nN/A\nN/A\nfox", (1, 4), ["deer", "fox"]),
        ("1 deer\n2 fox", (1, 2), ["deer", "fox"]),
        ("name\nphoto", (0, 1), ["name", "photo"]),
        ("2 wheeler\n3 wheeler", (0, 1), ["2 wheeler", "3 wheeler"]),
        ("1 euro\n2 euro", (0, 1), ["1 euro", "2 euro"]),
        ("#\n7", (0, 1), ["#", "7"]),
    ],
)
def test_a_class_list_keeps_each_name_at_its_index(read, text, indices, names):
    files = {f"{stem}.txt": f"{index}{ROW[1:]}" for stem, index in zip("ab", indices, strict=True)}
    found = read("a.jpg b.jpg", files | {"classes.txt": text})
    assert [boxes[0][0] for _, boxes in found.values()] == read.result.classes == names


def test_a_models_unused_outputs_get_names_of_their_own(tmp_path):
    write_text(tmp_path / "c.txt", "deer\nN/A\nfox\nN/A")
    assert read_class_list(tmp_path / "c.txt") == ["deer", "N/A 1", "fox", "N/A 3"]


def test_prepare_says_what_it_read_and_what_it_left_out(cli, tmp_path):
    files = YOLO | {
        "val.txt": "b.jpg",
        "test.txt": "c.jpg",
        "raw/1.CR2": "",
        "raw/2.cr2": "",
        "x.json": [{"image": "a.jpg", "bbox": []}],
    }
    outcome = cli(
        "prepare", lay_out(tmp_path / "data", ABC + " other/d.jpg", files), "--out", tmp_path / "out"
    )
    assert outcome.out.startswith("Read as YOLO: 1 train, 1 held out, 1 test, split by test.txt, val.txt.")
    assert "0 unreadable files and 4 others, left out" in outcome.out
    assert all(text in outcome.err for text in ("raw/1.CR2 and 1 more", "other/d.jpg", "Did not read x.json"))


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_a_classifiers_profile_on_boxes_names_the_way_out(cli, tmp_path, command):
    files = {"labels/cam1/a.txt": ROW, "labels/cam2/a.txt": ROW, "classes.txt": "deer"}
    data = lay_out(tmp_path / "data", "images/cam1/a.jpg images/cam2/a.jpg", files)
    outcome = cli(command, data, "--out", tmp_path / "out", "--profile", "edge")
    assert (outcome.code, "has boxes (YOLO)" in outcome.err, "leave out --profile" in outcome.err) == (
        2,
        True,
        True,
    )


def test_any_column_of_folder_names_tells_namesakes_apart(read):
    files = {"t.csv": "Station,File,Area,Species\ncam1,1.jpg,north,deer\ncam1,1.jpg,south,fox"}
    found = read("north/cam1/1.jpg south/cam1/1.jpg", files)
    assert found == {"north/cam1/1.jpg": ("train", "deer"), "south/cam1/1.jpg": ("train", "fox")}


def test_bdds_other_download_is_no_lost_split(read):
    labels = [{"category": "car", "box2d": dict(zip(("x1", "y1", "x2", "y2"), BOX, strict=True))}]
    files = {"labels/det_train.json": [{"name": "a.jpg", "labels": labels}]}
    assert list(read("images/100k/train/a.jpg images/10k/val/a.jpg", files)) == ["images/100k/train/a.jpg"]


def test_a_classifiers_profile_passes_over_boxes_of_any_kind(read):
    files = {"deer/a.json": {"bbox": [1, 2, 3, 4]}, "class_labels.json": {"labels": ["deer", "fox"]}}
    with pytest.raises(adaptctl.InputError, match="task: classification"):
        read(CLASSES, files)
    assert len(read([], profile="edge")) == 2


@pytest.mark.parametrize(
    "files",
    [
        {"field_test.json": coco("a.jpg", "b.jpg")},
        {"train.json": coco("a.jpg", "b.jpg")},
        {"x.json": coco("a.jpg", "b.jpg"), "train.txt": "a.jpg\nb.jpg"},
    ],
)
def test_one_file_for_everything_does_not_undo_the_folders(read, files):
    assert splits(read("train/a.jpg val/b.jpg", files)) == {"train/a.jpg": "train", "val/b.jpg": "held-out"}


def test_a_camera_may_have_another_tasks_name(read):
    files = {"labels/lane1/a.txt": ROW, "labels/gate/a.txt": ROW, "classes.txt": "deer"}
    assert len(read("images/lane1/a.jpg images/gate/a.jpg", files)) == 2


def test_class_folders_for_training_and_a_table_for_the_rest(read):
    found = read("train/deer/1.jpg train/fox/1.jpg val/1.jpg", {"val.csv": "file,label\nval/1.jpg,fox"})
    assert list(found.values()) == [("train", "deer"), ("train", "fox"), ("held-out", "fox")]


def test_further_pages_are_counted(cli, tmp_path):
    data, page = lay_out(tmp_path / "data", CLASSES), Image.new("L", (8, 8))
    page.save(data / "deer/stack.tif", save_all=True, append_images=[page] * 2)
    assert "Left out 2 further pages of 1 files" in cli("prepare", data, "--out", tmp_path / "out").err


def test_a_class_may_have_a_columns_name(read):
    found = read("a.jpg b.jpg", {"_classes.csv": "filename,camera,phone\na.jpg,1,0\nb.jpg,0,1"})
    assert (list(found.values()), read.result.groups) == ([("train", "camera"), ("train", "phone")], 0)


def test_a_roboflow_export_that_is_all_in_train(read):
    described = "train: ../train/images\nval: ../valid/images\nnames: [deer]\nroboflow: {version: 1}"
    assert len(read("train/images/a.jpg", {"train/labels/a.txt": ROW, "data.yaml": described})) == 1
