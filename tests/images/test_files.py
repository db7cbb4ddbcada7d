import os
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

import percepfuse as pf
from percepfuse.exceptions import SkippedFileWarning
from percepfuse.images.files import read_reduced

COLOURS = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)


@pytest.fixture
def saved(tmp_path):
    def saved(image, name="image.png", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        return path

    return saved


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.ppm"])
@pytest.mark.parametrize("pixels", [COLOURS, COLOURS[..., 0]])
def test_plain_images(saved, pixels, name):
    image = pf.read_image(saved(pixels, name))
    assert image.dtype == np.float32
    assert image.flags.writeable
    np.testing.assert_allclose(image, pixels / 255, atol=1e-7)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_keep_their_depth(saved, name):
    pixels = np.array([[0, 1, 300, 65535]], np.int32 if name == "a.pgm" else np.uint16)  # as every Pillow writes
    np.testing.assert_allclose(pf.read_image(saved(pixels, name)), pixels / 65535, atol=1e-7)


@pytest.mark.parametrize(
    "stored, shown",
    [([0.25, 0.5], [0.25, 0.5]), ([-10, 0, 30], [0, 0.25, 1]), ([np.nan, 0.5, np.inf], [0, 0.5, 1]), ([7, 7], [1, 1])],
)
def test_floats_are_stretched_only_if_they_must_be(saved, stored, shown):
    assert pf.read_image(saved(np.float32([stored]), "a.tif")).tolist() == [shown]


def test_transparency_is_laid_on_white(saved):
    opacity = np.uint8([[0, 51, 255]])
    for channels in (1, 3):
        image = pf.read_image(saved(np.dstack([0 * opacity] * channels + [opacity])))
        assert image.ndim == (2 if channels == 1 else 3)
        np.testing.assert_allclose(np.atleast_3d(image)[0, :, 0], [1, 0.8, 0])
    for dtype in (np.uint8, np.uint16):
        assert pf.read_image(saved(np.array([[0, 5]], dtype), transparency=5)).tolist() == [[0, 1]]


def test_palette_and_cmyk(saved):
    image = Image.fromarray(COLOURS)
    for other, name in ((image.quantize(method=Image.Quantize.MEDIANCUT), "a.gif"), (image.convert("CMYK"), "a.tif")):
        np.testing.assert_allclose(pf.read_image(saved(other, name)), COLOURS / 255, atol=0.01)


def test_colour_profiles_are_applied_and_broken_ones_ignored(saved):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    np.testing.assert_allclose(pf.read_image(saved(COLOURS, icc_profile=swapped)), COLOURS[..., ::-1] / 255, atol=0.02)
    np.testing.assert_allclose(pf.read_image(saved(COLOURS, icc_profile=b"nonsense")), COLOURS / 255, atol=1e-7)


@pytest.mark.parametrize("pixels", [np.uint8([[0, 55, 255]]), np.uint16([[0, 55 * 257, 65535]])])
def test_a_grey_profile_is_applied(saved, pixels):
    header = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[:128])
    header[:4], header[16:20] = struct.pack(">I", 160), b"GRAY"
    linear = bytes(header) + struct.pack(">I4sII4s4xIH2x", 1, b"kTRC", 144, 14, b"curv", 1, 256)
    np.testing.assert_allclose(pf.read_image(saved(pixels, icc_profile=linear)), [[0, 0.5, 1]], atol=0.01)


@pytest.mark.parametrize(
    ("bits", "white_is_zero", "content", "shown"),
    [
        (12, False, b"\x33\x3f\xff", [0.2, 1]),
        (16, True, b"\x33\x33\xff\xff", [0.8, 0]),
        (8, True, b"\x33\xff", [0.8, 0]),
    ],
)
def test_a_tiff_says_what_white_is(tmp_path, bits, white_is_zero, content, shown):
    tags = {256: 2, 257: 1, 258: bits, 262: not white_is_zero, 273: 86, 279: len(content)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + content)
    np.testing.assert_allclose(pf.read_image(tmp_path / "a.tif"), [shown], atol=1e-6)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_bad_tags_do_not_hide_the_pixels(saved, name):
    turned = struct.pack("<IHHHII", 8, 2, 274, 3, 1, 8) + struct.pack("<HHI4s", 283, 2, 3, b"96") + bytes(4)
    assert pf.read_image(saved(COLOURS, name, exif=b"Exif\0\0II*\0" + turned)).shape == (9, 6, 3)
    assert pf.read_image(saved(COLOURS, name, exif=b"Exif\0\0nonsense")).shape == (6, 9, 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_a_turned_image_comes_upright(saved, name):
    upright = np.kron(COLOURS[..., 0], np.ones((16, 16), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(np.rot90(upright), name, exif=exif)
    np.testing.assert_allclose(pf.read_image(path), upright / 255, atol=0.02)
    pixels, size = read_reduced(path, 40)
    assert size == (96, 144)
    assert pixels.shape == ((48, 72) if name == "a.jpg" else (96, 144))


def test_damage_is_named(saved, tmp_path):
    path = saved(np.tile(COLOURS, (20, 20, 1)), "cut.jpg")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"cut\.jpg cannot be read .*truncated"):
        pf.read_image(path)
    with pytest.raises(FileNotFoundError):
        pf.read_image(tmp_path / "absent.png")


def test_listing_is_natural_and_names_what_it_skips(saved, tmp_path):
    for name in ("10.png", "2.png", "b/1.png", "A.png", ".hidden.png", ".cache/1.png"):
        saved(COLOURS, name)
    saved(COLOURS, "no ending", format="PNG")
    (tmp_path / "3.png").write_bytes((tmp_path / "2.png").read_bytes()[:80])
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    (tmp_path / "link.png").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    getattr(os, "mkfifo", Path.touch)(tmp_path / "pipe")  # Windows has no named pipes among its files
    with pytest.warns(SkippedFileWarning, match=r"4 files.*3\.png cannot be read.*link\.png.*pipe.*Thumbs\.db is not"):
        paths = pf.list_images(tmp_path)
    assert paths == [tmp_path / name for name in ("2.png", "10.png", "A.png", "b/1.png", "no ending")]
    assert pf.list_images(tmp_path, limit=1) == [tmp_path / "2.png"]


def test_a_folder_without_images(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(ValueError, match=r"no images.*notes\.txt"):
        pf.list_images(tmp_path)
    with pytest.raises(NotADirectoryError, match="no folder"):
        pf.list_images(tmp_path / "absent")


def test_real_awkward_files(data):
    paths = [path for path in (data / "odd-images").glob("p*/*") if path.suffix != ".txt"]
    images = {path.name: pf.read_image(path) for path in paths}
    for image in images.values():
        assert image.dtype == np.float32
        assert image.shape[2:] in ((), (3,))
        assert 0 <= image.min() <= image.max() <= 1
    for name in ("hopper.Lab.tif", "hopper.gif", "hopper_orientation_6.webp", "hopper_orientation_6.jpg"):
        assert abs(images[name] - images["hopper.jpg"]).mean() < 0.05, name
    assert len(pf.VisualWords(20, random_state=0).fit_transform(paths)) == len(paths)


def test_only_the_files_to_check_are_decoded(tmp_path):
    for name in ("1.png", "2.png"):
        (tmp_path / name).write_text("no image")
    with pytest.warns(UserWarning, match=r"Skipped 1 file .*2\.png"):
        assert pf.list_images(tmp_path, check=lambda path: path.stem == "2") == [tmp_path / "1.png"]


@pytest.mark.parametrize(("values", "kind"), [([-128, 0, 127], "int8"), ([0, 2**31, 2**32 - 1], "uint32")])
def test_a_tiff_s_samples_keep_their_sign(tmp_path, values, kind):
    pixels = np.array(values, np.dtype(kind).newbyteorder("<"))
    tags = {256: 3, 257: 1, 258: 8 * pixels.itemsize, 262: 1, 273: 98, 279: pixels.nbytes, 339: 1 + (kind == "int8")}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(
        b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + pixels.tobytes()
    )
    np.testing.assert_allclose(pf.read_image(tmp_path / "a.tif"), [[0, 0.5, 1]], atol=0.01)
