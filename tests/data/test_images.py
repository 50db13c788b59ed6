import io
import struct
import warnings

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, TiffImagePlugin
from torchvision import transforms

from adaptctl.data.decoding import UnreadableImage, count_pages
from adaptctl.data.files import find_images
from adaptctl.data.images import Preprocessing, decode, load_pixels, open_upright, try_load_pixels
from adaptctl.data.stretching import grey_bytes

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


SMOOTH = np.asarray(Image.fromarray(SCENE[:3, :5]).resize((80, 48), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("name", ["a.HEIC", "a.avif", "a.gif", "a.mpo", "a.ppm", "a.tiff"])
def test_the_formats_of_phones_and_machine_cameras(tmp_path, name):
    more = {"save_all": True, "append_images": [Image.new("RGB", (80, 48))]} if name != "a.ppm" else {}
    Image.fromarray(SMOOTH).save(tmp_path / name, quality=95, **more)
    assert find_images(tmp_path) == [name]
    assert np.abs(np.asarray(open_upright(tmp_path / name), int) - SMOOTH).mean() < 6


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".mpo"])
def test_a_phones_turned_picture_is_turned_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(AS_STORED[6](SMOOTH)).save(tmp_path / f"a{suffix}", exif=exif.tobytes(), quality=95)
    image, size, _ = decode(tmp_path / f"a{suffix}")
    assert (size, np.abs(np.asarray(image, int) - SMOOTH).mean() < 6) == ((80, 48), True)


def test_a_tiffs_preview_is_no_page(tmp_path):
    written = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(written) as file:
        for pixels, kind in ((SCENE[:4, :4], 1), (SCENE, 0)):
            Image.fromarray(pixels).save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    (tmp_path / "a.tif").write_bytes(written.getvalue())
    assert (np.array_equal(open_upright(tmp_path / "a.tif"), SCENE), count_pages(tmp_path / "a.tif")) == (
        True,
        1,
    )


TAGS = [0x010F, 0x011A, 0x011B, 0x0128, 0x0132, 0x02BC, 0x8769, 0x8825, 0xA005, 0x927C]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP"]),
    st.dictionaries(
        st.sampled_from(TAGS),
        st.tuples(st.integers(0, 14), st.integers(0, 9), st.binary(max_size=4)),
        max_size=3,
    ),
)
def test_no_odd_exif_tag_loses_an_image_or_its_turn(tmp_path_factory, kind, odd):
    entries = [(0x0112, 3, 1, b"\6"), *((tag, *rest) for tag, rest in odd.items())]
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    file = tmp_path_factory.getbasetemp() / "odd.jpg"
    Image.fromarray(SCENE).save(
        file, kind, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)
    )
    assert open_upright(file).size == (24, 40)


def write_deep_colour(file, values):
    """Pillow writes no 16-bit colour."""
    frame = av.VideoFrame.from_ndarray(values.astype(np.uint16), format="rgb48le")
    codec = av.CodecContext.create(file.suffix[1:], "w")
    codec.width, codec.height = frame.width, frame.height
    codec.pix_fmt = "rgb48be" if file.suffix == ".png" else "rgb48le"
    file.write_bytes(b"".join(map(bytes, codec.encode(frame) + codec.encode(None))))


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_colour_is_as_bright_as_its_bits_say(tmp_path, bits, suffix):
    values = SMOOTH.astype(int) << bits - 8
    values[0, 0] = 65535
    write_deep_colour(file := tmp_path / f"a{suffix}", values)
    assert np.array_equal(np.asarray(open_upright(file))[1:], SMOOTH[1:])
    assert np.array_equal(open_upright(file, stretch="min-max"), values >> 8)


WARMTH = np.asarray(
    Image.fromarray(SCENE[:6, :8, 0]).resize((160, 120), Image.Resampling.BICUBIC), np.float32
)
PIXEL, COLUMN, CLUSTER, EDGE = np.s_[60, 3], np.s_[:, 2], np.s_[60:64, :4], np.s_[:, 150:]


@pytest.mark.parametrize(
    ("kind", "place", "value"),
    [
        *(("counts", place, value) for place in (PIXEL, COLUMN, CLUSTER, EDGE) for value in (0, 65535)),
        ("counts", PIXEL, 31000),
        ("counts", CLUSTER, 50000),
        *(("kelvin", place, value) for place in (PIXEL, EDGE) for value in (-9999, np.nan, np.inf, -3.4e38)),
    ],
)
def test_bad_pixels_leave_the_rest_of_a_thermal_frame_as_it_was(tmp_path, kind, place, value):
    frame = (29000 + 4 * WARMTH).astype(np.uint16) if kind == "counts" else 290 + WARMTH / 12
    Image.fromarray(frame).save(tmp_path / "clean.tif")
    frame[place] = value
    Image.fromarray(frame).save(tmp_path / "bad.tif")
    for way in ("robust", "min-max") if place in (PIXEL, COLUMN) and value != 31000 else ("robust",):
        clean, bad = (
            np.asarray(open_upright(tmp_path / f"{n}.tif", None, way), int) for n in ("clean", "bad")
        )
        assert (np.ptp(clean), np.abs(clean - bad)[:, 4:150].max() <= 3) == (255, True)


def test_a_small_warm_object_stands_out_from_its_background():
    frame = 29000 + np.random.default_rng(0).normal(0, 20, (120, 160))
    frame[50:53, 50:53] += 250
    pixels = grey_bytes(frame, "robust")
    assert pixels[50:53, 50:53].min() > 240 and np.percentile(pixels, 99) < 130


def test_a_model_that_names_no_stretch_keeps_its_own_for_sound_frames():
    frame = 29000 + 4 * WARMTH + np.random.default_rng(0).integers(0, 60, WARMTH.shape)
    assert (PLAIN.stretch, "stretch" in PLAIN.to_json()) == ("min-max", False)
    assert np.array_equal(
        grey_bytes(frame, "min-max"), ((frame - frame.min()) * (255 / np.ptp(frame))).round()
    )


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=5)),
    st.sampled_from(["robust", "min-max"]),
)
def test_any_frame_is_stretched_in_order_and_without_a_warning(frame, way):
    with warnings.catch_warnings(action="error"):
        pixels = grey_bytes(frame, way)
    known = ~np.isnan(frame)
    assert (np.diff(pixels[known][frame[known].argsort()].astype(int)) >= 0).all()


def test_a_thermal_frame_in_three_channels_is_stretched_as_one(tmp_path):
    write_deep_colour(tmp_path / "a.png", np.dstack([29000 + 4 * WARMTH] * 3))
    assert np.array_equal(
        np.asarray(open_upright(tmp_path / "a.png"))[..., 0], grey_bytes(4 * WARMTH, "robust")
    )
