import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import DataError, SampleError
from acclimate.data import Schema, read, read_for
from acclimate.modalities import AnyPreprocessor, fit_preprocessor, prepare_all

RNG = np.random.default_rng(0)
IDS = {"stream": np.arange(400) // 100, "label": np.arange(400) % 2}
VECTORS = RNG.normal([5, -3e6, 0], [1e-3, 1e4, 1], (400, 3))
SOURCES = {
    "vector": {"x": VECTORS, **IDS},
    "window": {"x": RNG.normal(9, 2, (400, 2, 5)).astype(np.float32), **IDS},
    "image": {"x": RNG.integers(0, 256, (400, 5, 5), dtype=np.uint8), **IDS},
    "table": {
        "wide": RNG.lognormal(0, 3, 400),
        "gappy": np.where(np.arange(400) % 5, RNG.normal(size=400), np.nan),
        "constant": np.full(400, 4.0),
        "colour": ["red", "blue"] * 200,
        **IDS,
    },
}
ROW = {"wide": 1.0, "gappy": 0.5, "constant": 4, "colour": "red"}


def fitted(kind):
    data = read(SOURCES[kind])
    return data, fit_preprocessor(data)


@pytest.mark.parametrize("kind", SOURCES)
def test_what_the_manifest_saves_prepares_alike(kind):
    data, preprocessor = fitted(kind)
    expected = prepare_all(preprocessor, data)
    saved = msgspec.json.encode((data.schema, preprocessor))
    schema, loaded = msgspec.json.decode(saved, type=tuple[Schema, AnyPreprocessor])
    assert schema.kind == kind
    assert (expected.shape[1:], expected.dtype) == (loaded.shape, loaded.dtype)
    again = read_for(schema, SOURCES[kind], labelled=False)
    np.testing.assert_array_equal(prepare_all(loaded, again), expected)
    assert loaded.batch(again, [])[0].shape == (0, *loaded.shape)
    if kind != "table":
        np.testing.assert_array_equal([loaded.sample(x) for x in SOURCES[kind]["x"]], expected)


def test_scaling_gives_unit_spread_whatever_the_outliers():
    x = VECTORS.copy()
    x[0] = 1e9
    data = read({"x": x, **IDS})
    prepared = prepare_all(fit_preprocessor(data), data)[1:]
    np.testing.assert_allclose(prepared.mean(axis=0), 0, atol=0.15)
    np.testing.assert_allclose(prepared.std(axis=0), 1, atol=0.15)


def test_scales_come_from_the_given_samples_alone():
    data = read({"x": np.concatenate([VECTORS[:100], 50 * VECTORS[100:]]), **IDS})
    alone = read({name: values[:100] for name, values in SOURCES["vector"].items()})
    assert fit_preprocessor(data.take(data.streams == "0")) == fit_preprocessor(alone)


def test_missing_constant_and_unseen_values():
    _, preprocessor = fitted("table")
    assert (preprocessor.numeric, preprocessor.shape) == (3, (8,))
    assert list(preprocessor.sample(ROW)[2:]) == [0, 0, 0, 0, 0, 1]
    odd = {"wide": None, "gappy": None, "constant": 99, "colour": "green", "extra": []}
    assert list(preprocessor.sample(odd)) == [0, 0, 0, 1, 1, 0, 0, 0]
    shouted = {name.upper(): str(value) for name, value in ROW.items()}
    np.testing.assert_array_equal(preprocessor.sample(shouted), preprocessor.sample(ROW))


def test_levels_are_capped():
    data = read({"town": [f"town {k % 100}" for k in range(400)], **IDS})
    preprocessor = fit_preprocessor(data)
    assert (preprocessor.numeric, preprocessor.shape) == (0, (32,))
    assert prepare_all(preprocessor, data).sum() == 32 * 4


@pytest.mark.parametrize(
    ("kind", "raw", "message"),
    [
        ("table", {"wide": 1}, "missing column 'gappy', 'constant', 'colour'"),
        ("table", [1, 2, 3, 4], "by column name"),
        ("table", ROW | {"wide": "much"}, "column 'wide': 'much'"),
        ("table", ROW | {"wide": 10**400}, "column 'wide': the value is infinite"),
        ("table", ROW | {"constant": 1e39}, "column 'constant'.*too large"),
        ("table", ROW | {"colour": ["red"]}, "column 'colour': expected one value"),
        ("vector", [5, np.nan, 0], "feature 1: the value is NaN"),
        ("vector", [5, 0, 1e16], "feature 2.*too large"),
        ("vector", [5, None, 0], "a missing value"),
        ("vector", [5, 0], r"expected shape \(3,\)"),
        ("window", np.zeros((5, 2)), r"expected shape \(2, 5\)"),
        ("window", np.full((2, 5), np.inf), "channel 0, step 0: the value is infinite"),
    ],
)
def test_an_unusable_sample_names_its_cause(kind, raw, message):
    with pytest.raises(SampleError, match=message):
        fitted(kind)[1].sample(raw)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(list(ROW)), inner),
    max_leaves=25,
)
ALMOST_RIGHT = (
    st.lists(st.floats(), min_size=3, max_size=3)
    | st.lists(st.lists(st.floats() | st.integers(), min_size=5, max_size=5), max_size=5)
    | st.fixed_dictionaries(dict.fromkeys(ROW, SCALARS))
)
PREPROCESSORS = [fitted(kind)[1] for kind in SOURCES]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(JSON | ALMOST_RIGHT)
def test_any_json_gives_a_finite_sample_or_a_sample_error(raw):
    for preprocessor in PREPROCESSORS:
        try:
            prepared = preprocessor.sample(raw)
        except SampleError:
            continue
        assert prepared.shape == preprocessor.shape
        assert np.isfinite(prepared).all()


def test_embeddings_in_a_column(tmp_path):
    frame = pd.DataFrame({"embedding": VECTORS.tolist(), "file": "a.png", **IDS})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.drop(columns="file").to_csv(tmp_path / "a.csv")
    data = read(tmp_path / "a.parquet")
    preprocessor = fit_preprocessor(data)
    expected = prepare_all(*fitted("vector")[::-1])
    for source in data, frame, tmp_path / "a.csv", SOURCES["vector"]:
        again = read_for(data.schema, source, labelled=True)
        np.testing.assert_array_equal(prepare_all(preprocessor, again), expected)
    for name in "embedding", "":
        assert fit_preprocessor(read({name: VECTORS, **IDS})).scaler == preprocessor.scaler
    np.testing.assert_array_equal(preprocessor.sample({"embedding": VECTORS[0]}), expected[0])

    cells = [[1.0, 2.0, 3.0], None, [1.0], [1.0, None, 3.0]]
    pd.DataFrame({"embedding": cells, "stream": "a"}).to_parquet(tmp_path / "b.parquet")
    bad = read_for(data.schema, tmp_path / "b.parquet", labelled=False)
    assert sorted(preprocessor.batch(bad, range(4))[1]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((400, 5, 5), int), **IDS}, "Images are uint8"),
        ({"x": np.zeros((400, 5, 5, 3)), **IDS}, "Images are uint8"),
        ({"x": VECTORS[:9], **IDS}, "one value for each of the 9 samples"),
        ({"x": VECTORS, **IDS, "label": np.eye(400, 2)}, r"label has shape \(400, 2\)"),
        ({"x": VECTORS, **IDS, "label": np.array(["a"] * 400, object)}, "pickled"),
        ({"x": VECTORS, "y": IDS["label"], "stream": IDS["stream"]}, "it has 'x', 'y', 'stream'"),
    ],
)
def test_a_misshapen_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("kind", SOURCES)
def test_a_model_refuses_other_kinds_of_data(kind):
    schema = read(SOURCES[kind]).schema
    for other in SOURCES.keys() - {kind} - ({"window"} if kind == "image" else set()):
        for source in SOURCES[other], read(SOURCES[other]):
            with pytest.raises(DataError, match="the model"):
                read_for(schema, source, labelled=False)


def test_importing_is_light():
    heavy = "{'pyarrow', 'pandas', 'duckdb', 'python_calamine', 'torch'}"
    code = f"import sys, acclimate.data; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
