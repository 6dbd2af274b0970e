import gzip
import hashlib
import io
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.ndimage import rotate

from acclimate import DataError
from acclimate.bench.datasets import base, femnist, mnist


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder on loopback, and keeps the cache in another."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(base.pooch, "os_cache", lambda name: tmp_path / "cache")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        thread = threading.Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        yield folder, f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()
        thread.join()


def write_mnist(folder, suffix=".gz"):
    """Each image's label is its number, so that a test can trace it."""
    rng, arrays = np.random.default_rng(0), []
    for count in (200, 30):
        arrays += [rng.integers(256, size=(count, 8, 8), dtype=np.uint8)]
        arrays += [np.arange(count, dtype=np.uint8)]
    for name, array in zip(mnist.FILES, arrays, strict=True):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = header + array.tobytes()
        (folder / f"{name}{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    return arrays


def write_parquet(file, writers):
    images = np.random.default_rng(0).integers(256, size=(len(writers), 28, 28), dtype=np.uint8)
    cells = []
    for image in images:
        Image.fromarray(image).save(png := io.BytesIO(), "png")
        cells.append({"bytes": png.getvalue(), "path": "a.png"})
    labels = np.arange(len(writers)) % 62
    pq.write_table(pa.table({"image": cells, "writer_id": writers, "character": labels}), file)
    return images


def write_leaf(folder, **writers):
    for split, name in ({"train": "ana", "val": "bo", "test": "cy"} | writers).items():
        samples = {"x": [[1.0] * 783 + [0.2], [1.0] * 784], "y": [61, 3]}
        (folder / split).mkdir()
        content = {"users": [name], "num_samples": [2], "user_data": {name: samples}}
        (folder / split / "all_data_0.json").write_text(json.dumps(content))


def test_rotated_mnist_follows_the_protocol(tmp_path):
    known, _, unseen, _ = write_mnist(tmp_path)
    splits = mnist.load(tmp_path)
    angles, counts = np.unique(splits.train["stream"], return_counts=True)
    assert angles.tolist() == list(range(0, 131, 10))
    assert counts[[0, 3, 6, 9, 12]].tolist() == [7560, 2160, 648, 324, 108]
    assert counts.sum() == 32_292
    training, validation = set(splits.train["label"]), set(splits.validation["label"])
    assert (len(training), len(validation), training & validation) == (180, 20, set())
    for split, source in (splits.train, known), (splits.validation, known), (splits.test, unseen):
        for row in np.unique(split["stream"], return_index=True)[1]:
            turned = rotate(
                source[split["label"][row]], split["stream"][row], reshape=False, order=0
            )
            np.testing.assert_array_equal(split["x"][row], turned)
    assert "not MNIST's own" in splits.note


def test_mnist_may_be_unpacked(tmp_path):
    write_mnist(tmp_path)
    (tmp_path / "plain").mkdir()
    write_mnist(tmp_path / "plain", suffix="")
    assert mnist.load(tmp_path / "plain").checksum() == mnist.load(tmp_path).checksum()


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_missing_or_truncated_mnist_files_are_named(tmp_path, suffix):
    write_mnist(tmp_path, suffix)
    file = tmp_path / f"t10k-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"t10k-images.* is truncated"):
        mnist.load(tmp_path)
    file.unlink()
    with pytest.raises(DataError, match="neither t10k-images"):
        mnist.load(tmp_path)


def test_mnist_is_downloaded_once_and_checked(server, tmp_path, monkeypatch):
    folder, url, asked = server
    write_mnist(folder)
    packed = {name: (folder / f"{name}.gz").read_bytes() for name in mnist.FILES}
    sums = {
        name: tuple(hashlib.md5(each).hexdigest() for each in (content, gzip.decompress(content)))
        for name, content in packed.items()
    }
    monkeypatch.setattr(mnist, "URL", url)
    with pytest.raises(DataError, match="does not match"):  # the published checksums
        mnist.load(None)
    assert not list((tmp_path / "cache").iterdir())

    monkeypatch.setattr(mnist, "FILES", sums)
    asked.clear()
    first = mnist.load(None)
    assert (first.checksum(), first.note) == (mnist.load(folder).checksum(), "")
    mnist.load(None)
    assert len(asked) == 4

    next((tmp_path / "cache").iterdir()).write_bytes(b"damaged")
    assert mnist.load(None).checksum() == first.checksum()
    assert len(asked) == 5


def test_a_failed_download_points_to_the_data_option(server, monkeypatch):
    monkeypatch.setattr(femnist, "URL", f"{server[1]}/absent.parquet")
    with pytest.raises(DataError, match=r"(?s)404.*--data"):
        femnist.load(None)


def test_femnist_is_downloaded_and_split_by_the_packaged_writers(server, monkeypatch):
    folder, url, _ = server
    writers = json.loads(femnist.WRITERS.read_text())
    file = folder / "all.parquet"
    images = write_parquet(file, ["other", *writers["test"], *writers["val"], *writers["train"]])
    monkeypatch.setattr(femnist, "URL", f"{url}/all.parquet")
    monkeypatch.setattr(femnist, "CHECKSUM", hashlib.sha256(file.read_bytes()).hexdigest())
    splits = femnist.load(None)
    assert [len(s["x"]) for s in (splits.train, splits.validation, splits.test)] == [262, 50, 35]
    assert splits.test["stream"].tolist() == writers["test"]
    np.testing.assert_array_equal(splits.test["x"], 255 - images[1:36])
    assert "not the paper's own" in splits.note
    assert femnist.load(folder).checksum() == splits.checksum()


def test_femnist_takes_a_split_of_ones_own_and_names_absent_writers(tmp_path):
    write_parquet(tmp_path / "few.parquet", ["a", "b", "c", "a"])
    with pytest.raises(DataError, match="lacks some writers"):
        femnist.load(tmp_path)
    (tmp_path / "writers.json").write_text('{"train": ["a"], "val": ["b"], "test": ["c"]}')
    splits = femnist.load(tmp_path)
    assert (splits.train["label"].tolist(), splits.note) == ([0, 3], femnist.OWN_NOTE)
    (tmp_path / "writers.json").write_text('{"train": ["a"], "val": ["b"], "test": []}')
    with pytest.raises(DataError, match=r"writers\.json.*length >= 1.*test"):
        femnist.load(tmp_path)


def test_leaf_layout(tmp_path):
    write_leaf(tmp_path)
    splits = femnist.load(tmp_path)
    assert splits.validation["stream"].tolist() == ["bo", "bo"]
    assert splits.test["label"].tolist() == [61, 3]
    assert splits.train["x"][0, -1, -1] == splits.train["x"].sum() == 204
    assert not splits.note


def test_leaf_split_by_sample_is_refused(tmp_path):
    write_leaf(tmp_path, test="ana")
    with pytest.raises(DataError, match=r"in two splits.*ana"):
        femnist.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("val/all_data_0.json", '{"users": [', r"all_data_0\.json is not laid out"),
        ("val/all_data_0.json", '{"user_data": {"bo": {"x": [[1]], "y": [1]}}}', "784 pixels"),
        ("val/all_data_0.json", '{"user_data": {}}', "val has no JSON file with samples"),
        ("val/all_data_0.json", '{"user_data": {"bo": {"x": [], "y": ["a"]}}}', "bo is not laid"),
        ("val/copy.json", '{"user_data": {"bo": {"x": [], "y": []}}}', r"bo is in both .*copy"),
        ("femnist.parquet", "text", "not a Parquet file of FEMNIST"),
    ],
)
def test_bad_femnist_files_are_named(tmp_path, name, content, message):
    write_leaf(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        femnist.load(tmp_path)
