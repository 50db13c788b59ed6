"""`predict --draw`: each image with its boxes."""

from pathlib import Path

import numpy as np

from adaptctl.data.images import open_upright
from adaptctl.data.video import is_video
from adaptctl.hardware import map_ahead
from adaptctl.outputs import Output
from adaptctl.runtime.answers import Answer
from adaptctl.runtime.detector import Found
from adaptctl.runtime.drawing import draw_boxes
from adaptctl.runtime.ledger import Ledger

DRAWN_MARK = ".adaptctl-drawn"


def picture_folder(folder: Path, force: bool, apart_from: list[Path], ledger: Ledger) -> Output:
    names = ledger.names()
    return Output(folder, force, apart_from, [DRAWN_MARK, *{_drawn_path(name).parts[0] for name in names}])


def draw_pictures(pictures: Output, root: Path, ledger: Ledger, classes: list[str], min_score: float) -> None:
    def draw(item: tuple[str, Answer]) -> None:
        name, answer = item
        for view in () if is_video(name) else answer["views"][:1]:
            shown = [one for one in view["findings"] if one["score"] >= min_score]
            boxes, scores = (np.array([one[key] for one in shown], np.float32) for key in ("box", "score"))
            labels = np.array([classes.index(one["label"]) for one in shown], np.int64)
            file = work.result / _drawn_path(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            draw_boxes(open_upright(root / name), Found(boxes, scores, labels, view["size"]), classes).save(
                file, "JPEG", quality=90
            )

    with pictures.staged() as work:
        (work.result / DRAWN_MARK).touch()
        for _ in map_ahead(draw, ledger.answers()):
            pass


def _drawn_path(name: str) -> Path:
    """Inside the folder, wherever a list's path led. The old ending stays, or a.png and a.jpg
    would be one.
    """
    path = Path(name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg")
    return Path(*("__" if part == ".." else part for part in path.parts[bool(path.anchor) :]))
