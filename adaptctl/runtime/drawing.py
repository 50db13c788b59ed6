"""Pictures with boxes on them."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from adaptctl.runtime.detector import Found


def class_colour(index: int) -> str:
    """Hues a golden angle apart stay distinct for any number of classes."""
    return f"hsl({(215 + index * 137.5) % 360:.0f}, 68%, {(48, 62, 36)[index % 3]}%)"


def draw_boxes(image: Image.Image, found: Found, classes: Sequence[str] | None) -> Image.Image:
    """`image` may be smaller than the original. With `classes`, each box gets its name and score."""
    picture = image.copy()
    picture.info.clear()  # a camera's comment would otherwise be copied
    pen, scale = ImageDraw.Draw(picture), image.width / found.size[0]
    font = ImageFont.load_default(max(10, min(image.size) // 50))
    line = max(2, min(image.size) // 300)
    for box, score, label in reversed(list(found.each())):
        x1, y1, x2, y2 = (scale * value for value in box)
        pen.rectangle((x1, y1, x2, y2), outline=class_colour(label), width=line)
        if classes:
            text = f"{classes[label]} {score:.2f}"
            corner = (x1, max(0, y1 - pen.textbbox((0, 0), text, font)[3]))
            pen.rectangle(pen.textbbox(corner, text, font), fill=class_colour(label))
            pen.text(corner, text, "white", font)
    return picture
