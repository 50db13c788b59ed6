import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from adaptctl.data.files import find_images
from adaptctl.data.images import Preprocessing, UnreadableImage, load_pixels, open_upright, try_load_pixels

PLAIN = Preprocessing(
    size=16, resize=16, keep_aspect=False, interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1)
)
SCENE = np.random.default_rng(0).integers(0, 256, (24, 40, 3), dtype=np.uint8)
# What a camera stores for each EXIF orientation of an upright scene.
AS_STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.transpose(1, 0, 2),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].transpose(1, 0, 2),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".webp"])
@pytest.mark.parametrize("orientation", AS_STORED)
def test_every_exif_orientation_comes_out_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(AS_STORED[orientation](SCENE)).save(tmp_path / f"a{suffix}", exif=exif, lossless=True)
    assert np.array_equal(open_upright(tmp_path / f"a{suffix}"), SCENE)


def test_real_rotated_jpegs_agree_under_reduced_decoding(shared_data):
    first, *others = (
        load_pixels(p, PLAIN).astype(int) for p in sorted((shared_data / "exports/exif").iterdir())
    )
    assert len(others) == 3
    assert all(np.abs(other - first).mean() < 4 for other in others)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", ".png"), ("P", ".png"), ("RGBA", ".png"), ("CMYK", ".tiff")]
)
def test_colour_modes_give_the_same_grey(tmp_path, mode, suffix):
    Image.new("RGB", (20, 20), (102, 102, 102)).convert(mode).save(tmp_path / f"a{suffix}")
    assert np.unique(load_pixels(tmp_path / f"a{suffix}", PLAIN)).tolist() == [102]


def test_transparency_is_white_whatever_colour_hides_under_it(tmp_path):
    Image.new("RGBA", (20, 20), (9, 9, 9, 0)).save(tmp_path / "a.png")
    assert load_pixels(tmp_path / "a.png", PLAIN).min() == 255


def test_thermal_frames_are_stretched_not_clipped(tmp_path):
    Image.fromarray(np.array([[7000, 7200, 8000]], np.uint16)).save(tmp_path / "a.png")
    assert np.asarray(open_upright(tmp_path / "a.png"))[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("shape", [(37, 90), (91, 36), (50, 50)])
def test_resize_and_crop_match_torchvision(tmp_path, shape):
    image = Image.fromarray(SCENE).resize(shape)
    image.save(tmp_path / "a.png")
    expected = transforms.CenterCrop(16)(transforms.Resize(21)(image))
    assert np.array_equal(
        load_pixels(tmp_path / "a.png", PLAIN.replace(resize=21, keep_aspect=True)), expected
    )


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["JPEG", "PNG", "BMP", "WEBP"]), st.integers(0, 600), st.binary(max_size=4), st.booleans()
)
def test_a_damaged_file_is_pixels_or_a_named_error(tmp_path_factory, kind, place, junk, cut):
    encoded = io.BytesIO()
    Image.fromarray(SCENE).save(encoded, kind)
    whole = encoded.getvalue()
    file = tmp_path_factory.getbasetemp() / "damaged.jpg"
    file.write_bytes(whole[:place] + junk + (b"" if cut else whole[place + len(junk) :]))
    result = try_load_pixels(file, PLAIN)
    assert (
        "damaged.jpg" in str(result) if isinstance(result, UnreadableImage) else result.shape == (16, 16, 3)
    )


def test_listing_skips_system_files_and_survives_link_loops(tmp_path):
    for name in ("a/X.JPG", "a/._X.JPG", "a/Thumbs.db", ".hidden/b.png", "__MACOSX/a/X.JPG", "é 猫/c.webp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == ["a/X.JPG", "é 猫/c.webp"]
