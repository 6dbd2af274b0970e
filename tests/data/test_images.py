import io
import shutil
import struct
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from acclimate import DataError, SampleError, modalities
from acclimate.data import read, read_for, scratch
from acclimate.data.pixels import decode, pixel_count
from acclimate.modalities import ImagePreprocessor, fit_preprocessor, prepare_all

GREY = ImagePreprocessor(1, 6, 8, native_size=(6, 8)).fit_decoding(None)
PIXELS = np.arange(0, 240, 5, dtype=np.uint8).reshape(6, 8)


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(buffer, form, **options)
    return buffer.getvalue()


def write_folder(root, images):
    for name, pixels in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(pixels))
    return root


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3), (90, 60, 3)])
def test_the_same_images_in_every_form(tmp_path, shape):
    x = np.random.default_rng(0).integers(0, 256, (4, *shape), dtype=np.uint8)
    names = ["2/1/2.png", "2/1/10.PNG", "2/10/0.png", "10/2/0.png"]
    root = write_folder(tmp_path / "images", dict(zip(names, x, strict=True)))
    for stray in ".DS_Store", "2/1/._2.png", "2/notes.txt":
        (root / stray).write_text("stray")
    data = read(root)
    assert data.identity() == {"path": names}
    assert "notes.txt" in data.notes[0]
    preprocessor = fit_preprocessor(data)
    assert preprocessor.shape == {(6, 8): (1, 6, 8), (6, 8, 3): (3, 6, 8)}.get(shape, (3, 48, 32))
    expected = prepare_all(preprocessor, data)

    ids = {"stream": [2, 2, 2, 10], "label": [1, 1, 10, 2]}
    np.savez_compressed(tmp_path / "a.npz", x=x, **ids)
    structs = [{"bytes": encoded(pixels), "path": None} for pixels in x]
    pd.DataFrame({"photo": structs, **ids}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"file": [f"images/{name}" for name in names], **ids}).to_csv(tmp_path / "a.csv")
    in_memory = {"x": [Image.fromarray(pixels) for pixels in x], **ids}
    for source in [*tmp_path.glob("a.*"), in_memory]:
        for again in read(source), read_for(data.schema, source, labelled=True):
            assert list(again.streams) == list(data.streams)
            assert list(again.labels) == list(data.labels)
            np.testing.assert_array_equal(prepare_all(preprocessor, again), expected)
    first = x[0]
    forms = first, first.tolist(), first / 255, encoded(first), root / names[0], structs[0]
    for raw in (*forms, expected[0], expected[0].tolist()):
        np.testing.assert_array_equal(preprocessor.sample(raw), expected[0])


def test_ordinary_photos():
    exif = Image.Exif()
    exif[0x0112] = 6  # stored turned, to be shown a quarter turn clockwise
    ink = np.stack([np.zeros_like(PIXELS)] * 3 + [255 - PIXELS], axis=-1)
    for raw in (
        encoded(np.rot90(PIXELS), exif=exif),
        encoded(PIXELS.astype(np.uint16) * 257),
        encoded(PIXELS.astype(np.uint16) * 257, "TIFF"),
        encoded(Image.fromarray(PIXELS).convert("P")),
        encoded(Image.fromarray(PIXELS).convert("CMYK"), "TIFF"),
        encoded(ink),
    ):
        np.testing.assert_array_equal(GREY.sample(raw)[0], PIXELS)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_set_upright(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.rot90(PIXELS) if orientation > 4 else PIXELS
    file = encoded(stored, form, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("L")
    np.testing.assert_array_equal(GREY.sample(file)[0], expected)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_malformed_exif_does_not_cost_the_photo(form):
    def exif(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)

    plain = GREY.sample(encoded(PIXELS, form))
    for block in b"Exif\0\0junk in place of a header", exif((0x0112, 3, 1, b"\3"))[:-9]:
        np.testing.assert_array_equal(GREY.sample(encoded(PIXELS, form, exif=block)), plain)
    text_for_a_number = exif((0x0112, 3, 1, b"\3"), (0x011A, 2, 3, b"72"))
    turned = GREY.sample(encoded(PIXELS, form, exif=text_for_a_number))
    np.testing.assert_array_equal(turned, plain[:, ::-1, ::-1])


def test_a_large_jpeg_is_decoded_small_and_looks_the_same():
    file = encoded(Image.fromarray(PIXELS).resize((1600, 1200)), "JPEG")
    assert decode(file, draft=GREY.draft).size == (200, 150)
    whole = Image.open(io.BytesIO(file))
    np.testing.assert_allclose(GREY.sample(file).astype(int), GREY.sample(whole), atol=1)
    assert whole.size == (1600, 1200)


@pytest.mark.parametrize(
    "names",
    [
        ("train", "test"),
        ("Training", "Validation", "extra"),
        ("seg_train", "seg_test"),
        ("train2017", "val2017"),
        ("train/ana", "dev/ben"),
    ],
)
def test_splits_are_not_taken_for_streams(tmp_path, names):
    write_folder(tmp_path, {f"{name}/cat/1.png": PIXELS for name in names})
    with pytest.raises(DataError, match="are splits") as refusal:
        read(tmp_path)
    assert f"such as {tmp_path / names[0].split('/')[0]}," in str(refusal.value)


def test_streams_may_be_named_somewhat_like_splits(tmp_path):
    names = {"train_station", "test_lab", "dev", "test", "prod", "valerie"}
    write_folder(tmp_path, {f"{name}/cat/1.png": PIXELS for name in names})
    assert set(read(tmp_path).streams) == names


def test_mixed_sizes_take_the_typical_shape(tmp_path):
    sizes = [(100, 200), (150, 300), (200, 100)]
    images = {f"a/b/{k}.png": np.full((*size, 3), 9, np.uint8) for k, size in enumerate(sizes)}
    data = read(write_folder(tmp_path, images))
    preprocessor = fit_preprocessor(data)
    assert (preprocessor.shape, preprocessor.native_size) == ((1, 24, 48), None)
    assert (prepare_all(preprocessor, data) == 9).all()


def test_centre_crop():
    wide = np.zeros((40, 120), np.uint8)
    wide[:, 35:85] = 200
    assert (ImagePreprocessor(3, 8, 8, shortest_side=10).sample(wide) == 200).all()


def claiming(side):
    """A tiny PNG whose header claims a huge size."""
    png = encoded(PIXELS)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (PIXELS.astype(float), "floats from 0 to 1"),
        (PIXELS.astype(int) * 2, "integers from 0 to 255"),
        ((PIXELS > 99).astype(int).tolist(), "ambiguous"),
        (np.full((6, 8), np.nan), "NaN or infinite"),
        (PIXELS[:5], r"\(6, 8\), but got \(5, 8\)"),
        (PIXELS.ravel(), "H x W"),
        ([[1, 2], [3]], "different lengths"),
        ([["1"] * 8] * 6, "found a str"),
        (__file__, "got text"),
        ({"path": __file__}, "named values"),
        (None, "missing"),
        (b"junk", "known format"),
        (encoded(PIXELS, "PCX"), "known format"),
        (encoded(PIXELS)[:50], "cannot be read"),
        (claiming(9000), "64,000,000 pixels"),
        (claiming(10_000), "64,000,000 pixels"),
        (claiming(60_000), "64,000,000 pixels"),
    ],
    ids=range(17),
)
def test_an_unusable_image_names_its_cause(raw, message):
    with pytest.raises(SampleError, match=message):
        GREY.sample(raw)


def test_pixels_are_counted_from_the_header_alone():
    assert pixel_count(encoded(PIXELS, "JPEG")) == 48
    assert pixel_count(claiming(7000)) == 49_000_000
    assert [pixel_count(raw) for raw in (b"", b"junk", claiming(9000), claiming(60_000))] == [0] * 4


def test_a_broken_image_fails_alone_when_predicting(tmp_path):
    root = write_folder(tmp_path / "new", {"a/1.png": PIXELS, "a/3.png": PIXELS})
    (root / "a/2.png").write_bytes(b"broken")
    with pytest.raises(DataError, match="STREAM/LABEL/IMAGE"):
        read(root)
    schema = read({"x": PIXELS[None], "stream": ["a"], "label": ["b"]}).schema
    data = read_for(schema, root, labelled=False)
    prepared, errors = GREY.batch(data, [1, 2])
    assert list(errors) == [0]
    np.testing.assert_array_equal(prepared[:, 0], [0 * PIXELS, PIXELS])
    with pytest.raises(DataError, match=r"2\.png: not an image"):
        prepare_all(GREY, data)
    shutil.rmtree(root)
    assert "no such image file" in GREY.batch(data, [0])[1][0]


@pytest.mark.parametrize("name", ["a.npz", "a.parquet"])
def test_a_large_set_is_never_held_in_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(scratch, "HELD_BYTES", 1)
    monkeypatch.setattr(modalities, "IN_MEMORY_BYTES", 0)
    x = np.random.default_rng(0).integers(0, 256, (2000, 100, 100), dtype=np.uint8)
    ids = {"stream": np.arange(2000) % 7, "label": np.arange(2000) % 2}
    if name == "a.npz":
        np.savez(tmp_path / name, x=x, **ids)
    else:
        images = [encoded(pixels, "BMP") for pixels in x]
        pd.DataFrame({"image": images, **ids}).to_parquet(tmp_path / name, write_batch_size=16)
    preprocessor = ImagePreprocessor(1, 100, 100)
    tracemalloc.start()
    data = read(tmp_path / name)
    prepared = prepare_all(preprocessor, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    np.testing.assert_array_equal(prepared[:, 0], x)
    np.testing.assert_array_equal(preprocessor.batch(data, [1999, 3])[0][:, 0], x[[1999, 3]])
