"""What someone writes around an ONNX file in ten minutes: FILE.onnx IMAGES OUT.json, or FILE.onnx
TENSORS.npy.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
facts = json.loads(session.get_modelmeta().custom_metadata_map["adaptctl"])
side = facts["preprocessing"]["size"]

if sys.argv[2].endswith(".npy"):
    for pixels in np.load(sys.argv[2]):
        session.run(None, {"pixels": pixels[None]})
    sys.exit()

answers = {}
for path in sorted(Path(sys.argv[2]).rglob("*.jpg")):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    if facts["task"] == "detection":
        image = image.resize(
            [length * side // min(image.size) for length in image.size], Image.Resampling.BILINEAR
        )
        answers[str(path)] = session.run(["boxes"], {"pixels": np.asarray(image)[None]})[0].tolist()
    else:
        pixels = np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))[None]
        answers[str(path)] = facts["classes"][session.run(["probabilities"], {"pixels": pixels})[0].argmax()]
Path(sys.argv[3]).write_text(json.dumps(answers))
