"""The HTTP interface, on one server with default settings."""

import json
import re
import socket
import struct
import zlib
from base64 import b64encode
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import SettingError, Streams
from acclimate.server import Access
from tests.runtime.test_health import COLUMNS
from tests.runtime.test_health import model as monitored  # noqa: F401
from tests.runtime.toys import ODD_IDS, assert_as_reference, pictures
from tests.server.own_server import OwnServer, path, png

X = pictures(64)


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with closing(OwnServer(folder, cwd=tmp_path_factory.mktemp("served"))) as server:
        yield server


def claiming_to_be(side):
    """A small PNG whose header gives another size."""
    file = png(X[0])
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def in_base64(file):
    return b64encode(file).decode()


def test_it_says_where_its_store_is(server, model):
    assert re.search(r"kept in /.*/served\d+/streams.db", server.said)
    assert server.http.get("/healthz").json() == {"status": "ok", "model": model.id}


def test_every_form_of_a_sample_continues_the_stream(server, model):
    unlabelled_json = json.dumps({"x": X[2].tolist()}).encode()
    forms = X[0], png(X[1]), unlabelled_json, {"image": in_base64(png(X[3]))}
    answers = [server.answer("forms", form) for form in forms]
    answers.append(
        server.answer("forms", {"image": f"data:image/png;base64,{in_base64(png(X[4]))}"})
    )
    upload = {"files": {"any name": ("a.png", png(X[5]))}, "data": {"submit": "Send"}}
    answers.append(server.http.post(f"{path('forms')}/predict", **upload).json())
    assert_as_reference(answers, model, ["forms"] * 6, X[:6])
    fields = "stream prediction confidence weight seen error probabilities"
    assert list(answers[0]) == fields.split()


def test_peek_show_and_delete(server):
    server.answer("ana", X[0], key="k")
    peeked = server.answer("ana", X[1], verb="peek")
    assert (peeked["seen"], server.seen("ana")) == (1, 1)
    assert server.answer("ana", X[1])["probabilities"] == peeked["probabilities"]
    assert server.http.get(path("ana")).json()["idempotency_keys"] == 1
    assert server.post("ana", X[1], key="k").status_code == 422
    assert [server.http.delete(path("ana")).status_code for _ in range(2)] == [204, 204]
    assert server.http.get(path("ana")).status_code == 404
    assert server.answer("ana", X[1], key="k")["seen"] == 1


def test_a_label_comes_in_the_json_the_form_or_the_query(server, model):
    learn, before = f"{path('taught')}/learn", server.metric("labels_total")
    replies = [
        server.post("taught", X[0], key="k"),
        server.post("taught", X[0], key="k", label=-1.0),
        server.http.post(learn, content=png(X[1]), params={"label": "=yes"}),
        server.http.post(learn, files={"file": png(X[2])}, data={"label": "NO"}),
        server.post("taught", X[3]),
    ]
    assert server.post("taught", X[0], key="k", label="-1").json() == replies[1].json()
    assert server.post("taught", X[0], key="k", label="no").status_code == 422
    assert server.metric("labels_total") - before == 3
    taught = [None, "-1", "=yes", "no", None], [1, 0, 0, 0, 1]
    answers = [reply.json() for reply in replies]
    assert_as_reference(answers, model, ["taught"] * 5, X[[0, 0, 1, 2, 3]], *taught)


@pytest.mark.parametrize(
    ("route", "more", "cause"),
    [
        ("learn", {"label": "maybe"}, "the model knows '-1', '=yes', 'no'"),
        ("learn", {"label": ["no"]}, "label"),
        ("learn", {}, "send one label"),
        ("learn?label=no", {"label": "-1"}, "send one label"),
        ("predict", {"label": "no"}, "unknown field `label`"),
        ("predict?label=no", {}, "to /learn"),
    ],
)
def test_a_bad_label_is_refused_and_changes_nothing(server, route, more, cause):
    reply = server.post("refused", {"x": X[0].tolist()} | more, verb=route)
    assert (reply.status_code, server.http.get(path("refused")).status_code) == (422, 404)
    assert cause in reply.json()["error"]


def test_a_batchs_labels_count_once_each_after_its_own_answer(server, model):
    def send(labels, adapt):
        samples = [
            {"stream": "batched", "x": x.tolist(), "label": label}
            for x, label in zip(X, labels, strict=False)
        ]
        request = {
            "json": {"samples": samples, "adapt": adapt},
            "headers": {"Idempotency-Key": "k"},
        }
        first, retry = (server.http.post("/v1/predict", **request).json() for _ in range(2))
        assert first["predictions"][:2] == retry["predictions"][:2]
        return first["predictions"]

    *answers, unknown = send(["no", None, "maybe"], adapt=True)
    assert (unknown["status"], "'maybe' is unknown" in unknown["error"]) == (422, True)
    answers += [*send(["-1", "=yes"], adapt=False), server.answer("batched", X[2])]
    taught = ["no", None, "-1", "=yes", None], [1, 1, 0, 0, 1]
    assert_as_reference(answers, model, ["batched"] * 5, X[[0, 1, 0, 1, 2]], *taught)


def test_odd_ids_stay_distinct_and_stay_text(server):
    ids = [*ODD_IDS, "a\n", "a/", "a/predict", "a/health", "a?b#c", "a b", "a+b", "\ufffd"]
    assert [(a["stream"], a["seen"]) for a in (server.answer(s, X[0]) for s in ids)] == [
        (stream, 1) for stream in ids
    ]
    server.http.delete(path("a\n"))
    assert [stream for stream in ids if server.seen(stream) != 1] == ["a\n"]
    assert server.http.get("/v1/streams/a/b").json()["stream"] == "a/b"
    assert server.http.get(path("<b>")).headers["content-type"] == "application/json"
    for bad in "%FF", "", "x" * 1025:
        assert server.http.post(f"/v1/streams/{bad}/predict", content=png(X[0])).status_code == 422


def test_a_batch_answers_the_good_samples_and_names_what_is_wrong_with_the_rest(server, model):
    ids = [f"batch{n % 5}" for n in range(64)]
    samples = [{"stream": s, "x": x.tolist()} for s, x in zip(ids, X, strict=True)]
    bad = {
        "NaN": {"stream": "batch0", "x": np.full((8, 8), np.nan).tolist()},
        "not an image": {"stream": "batch1", "image": "AAAA"},
        "`stream`": {"x": X[0].tolist()},
        "exactly one": {"stream": "batch2"},
        "Expected `object`": 7,
    }
    body = json.dumps({"samples": [*samples[:30], *bad.values(), *samples[30:]]})
    first, retry = (
        server.http.post("/v1/predict", content=body, headers={"Idempotency-Key": "k"}).json()
        for _ in range(2)
    )
    answers = first["predictions"]
    assert retry == first
    assert [a["status"] for a in answers] == [200] * 30 + [422] * 5 + [200] * 34
    assert all(cause in a["error"] for cause, a in zip(bad, answers[30:35], strict=True))
    assert_as_reference(answers[:30] + answers[35:], model, ids, X)
    server.http.post("/v1/predict", json={"samples": samples, "adapt": False}).raise_for_status()
    assert server.seen("batch0") == 13
    assert server.http.post("/v1/predict", json={"samples": [{}] * 1025}).status_code == 422


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: b"", 422, "image"),
        (lambda: b'{"x": [1,', 422, "not valid JSON"),
        (lambda: b'{"y": []}', 422, "unknown field `y`"),
        (lambda: b'{"x": "picture.png"}', 422, "Expected `array"),
        (lambda: b'{"x": [[1e999]]}', 422, "infinite"),
        (lambda: b'{"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 422, "recursion limit"),
        (lambda: b'{"x": ' + b"[" * 100 + b"1" + b"]" * 100 + b"}", 422, "too deeply"),
        (lambda: claiming_to_be(60_000), 422, "64,000,000 pixels"),
        (lambda: b"{" + b" " * (5 << 20), 413, "JSON body"),
        (lambda: bytes(33 << 20), 413, "image body"),
        (lambda: (bytes(1 << 20) for _ in range(40)), 413, "image body"),
    ],
)
def test_a_bad_body_is_refused_and_changes_nothing(server, body, status, cause):
    reply = server.post("refused", body())
    assert (reply.status_code, server.seen("refused")) == (status, 0)
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"files": {"a": png(X[0]), "b": png(X[1])}}, "too many parts"),
        ({"files": {"note": (None, b"no file")}}, "no file"),
        ({"content": png(X[0]), "headers": {"Content-Type": "multipart/form-data"}}, "boundary"),
    ],
)
def test_a_form_must_hold_one_file(server, form, cause):
    reply = server.http.post(f"{path('refused')}/predict", **form)
    assert (reply.status_code, server.seen("refused")) == (422, 0)
    assert cause in reply.json()["error"]


def test_a_batch_of_too_many_pixels_is_refused_before_it_is_decoded(server):
    samples = [{"stream": "refused", "image": in_base64(claiming_to_be(7000))}] * 100
    samples.append({"stream": "refused", "x": X[0].tolist()})
    reply = server.http.post("/v1/predict", json={"samples": samples})
    assert (reply.status_code, server.seen("refused")) == (413, 0)
    assert "4,900,000,000 pixels" in reply.json()["error"]


def test_a_wrong_method_is_told_the_right_ones(server):
    allowed = {"/v1/predict": "POST", path("a"): "DELETE, GET, HEAD", "/healthz": "GET, HEAD"}
    replies = {address: server.http.put(address) for address in allowed}
    for address, method in (f"{path('a')}/learn", "POST"), (f"{path('a')}/health", "GET, HEAD"):
        allowed[address], replies[address] = method, server.http.delete(address)
    assert {reply.status_code for reply in replies.values()} == {405}
    assert {address: reply.headers["allow"] for address, reply in replies.items()} == allowed


def test_a_body_cut_short_or_endless_headers_do_no_harm(server):
    head = b"POST /v1/streams/cut/predict HTTP/1.1\r\nhost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(head + b"content-length: 1000\r\n\r\n" + png(X[0]))
    with (
        socket.create_connection(("127.0.0.1", server.port), 30) as client,
        suppress(ConnectionError),
    ):
        client.sendall(head + b"filler: " + b"x" * (2 << 20))
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert (server.seen("cut"), server.metric("queue")) == (0, 0)


def test_the_descriptions_examples_work_and_its_references_resolve(server):
    spec = server.http.get("/openapi.json").json()
    posts = {route: verbs["post"] for route, verbs in spec["paths"].items() if "post" in verbs}
    assert len(posts) == 4
    for route, operation in posts.items():
        example = operation["requestBody"]["content"]["application/json"]["example"]
        reply = server.http.post(route.format(id="example"), json=example).raise_for_status()
        shown = operation["responses"]["200"]["content"]["application/json"]["example"]
        assert reply.json().keys() >= shown.keys()
    named = {part.split('"')[0] for part in json.dumps(spec).split("#/components/schemas/")[1:]}
    assert "openapi.json" in server.http.get("/docs").text
    assert named <= spec["components"]["schemas"].keys()


def test_metrics_count_what_happened(server):
    names = "request_seconds_count batch_size_sum weight_count replayed_total unusable_total"
    names = [*names.split(), 'refusals_total{status="422"}']
    before = np.array([server.metric(name) for name in names])
    for sample in X[0], X[0], b"broken":
        server.post("counted", sample, key="k")
    assert ([server.metric(name) for name in names] - before).tolist() == [3, 3, 2, 1, 1, 1]


def test_without_a_token_a_web_page_cannot_use_the_server(server):
    for headers in {"Origin": "http://page.test"}, {"Host": "page.test"}:
        reply = server.http.post(f"{path('page')}/predict", content=png(X[0]), headers=headers)
        assert reply.status_code == 403
    own_page = {"Origin": f"http://127.0.0.1:{server.port}"}
    assert server.http.get(path("page"), headers=own_page).status_code == 404


def test_with_a_token_only_its_bearer_is_served(start):
    server = start(token="s3cret")
    for sent in "", "Bearer wrong", "Basic s3cret":
        server.http.headers["Authorization"] = sent
        replies = server.post("a", X[0]), server.http.delete(path("a")), server.http.get("/metrics")
        assert [reply.status_code for reply in replies] == [401] * 3
    assert server.http.get("/healthz").status_code == 200
    server.http.headers.update({"Authorization": "Bearer s3cret", "Host": "proxy.test"})
    assert server.answer("a", X[0])["seen"] == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "server.test"])
def test_an_address_beyond_loopback_needs_a_token_or_a_waiver(host):
    with pytest.raises(SettingError, match=r"ACCLIMATE_TOKEN.*--no-auth"):
        Access(token="").check_host(host)
    Access(token="s3cret").check_host(host)
    Access(anyone=True).check_host(host)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from([0, 1, 200, 0.5, True]),
    st.sampled_from([0, 1, 255, 256, -1, 0.5, True, None, "1", [1]]),
    st.sampled_from([[], [8], [[1]]]),
)
def test_a_nested_list_is_answered_or_refused_as_in_python(server, model, fill, odd, last_row):
    x = [[fill] * 7 + [odd], *[[fill] * 8] * 7][: 8 - len(last_row)] + last_row
    [expected] = Streams(model).predict_many("unseen", [x])
    reply = server.post("unseen", {"x": x}, verb="peek").json()
    assert (reply["error"], reply.get("confidence")) == (expected.error, expected.confidence)


def test_a_table_takes_null_for_a_missing_value_and_refuses_nan(start, table_model):
    server = start(model=table_model)
    row = '{"features": {"a": %s, "b": 0, "colour": "red"}}'
    refused = server.post("ana", (row % "NaN").encode())
    assert (refused.status_code, "'a' is NaN" in refused.text) == (422, True)
    assert server.answer("ana", (row % "null").encode())["seen"] == 1
    refused = server.post("ana", json.loads(row % 1), label="yes")
    assert (refused.status_code, "cannot learn" in refused.text) == (422, True)
    assert server.http.get(f"{path('ana')}/health").status_code == 422


def test_health_and_the_metrics_show_a_frozen_column(start, monitored, tmp_path):  # noqa: F811
    monitored.save(tmp_path / "model")
    server = start(model=tmp_path / "model")
    rows = [{"a": a, "b": b} for a, b in zip(COLUMNS["a"][:50], COLUMNS["b"][:50], strict=True)]
    samples = [{"stream": "sound", "features": row} for row in rows]
    samples += [{"stream": "stuck", "features": row} for row in rows[:10]]
    samples += [{"stream": "stuck", "features": row | {"b": 5.5}} for row in rows[10:]]
    server.http.post("/v1/predict", json={"samples": samples}).raise_for_status()
    for label in "abbb":
        server.answer("sound", {"features": {"a": 9, "b": 1}}, label=label)

    sound, stuck, unknown = (server.http.get(f"{path(s)}/health") for s in ("sound", "stuck", "x"))
    assert sound.json() | {"labelled": 4, "accuracy": 0.25, "alerts": []} == sound.json()
    assert [(a["kind"], a["column"]) for a in stuck.json()["alerts"]] == [("frozen", "b")]
    assert unknown.status_code == 404
    names = "watched_streams", 'alerts{kind="frozen"}', 'alerts{kind="shifted"}'
    assert list(map(server.metric, names)) == [2, 1, 0]
    server.http.delete(path("stuck"))
    assert list(map(server.metric, names)) == [1, 0, 0]


def test_likely_slips_get_a_hint(server):
    reply = server.http.get(f"{path('N1')}/predict")
    assert (reply.status_code, "use POST" in reply.text) == (404, True)
    assert "POST" not in server.http.get(path("N1/predict")).text
    assert '"features"' in server.post("N1", {"load": 0.4}).json()["error"]


def test_a_failed_start_leaves_no_store(server, folder, cli, tmp_path):
    for port, expire, why in (server.port, 1, "cannot listen"), (0, 0, "expire must"):
        done = cli("serve", folder, "--port", port, "--expire", expire, cwd=tmp_path, timeout=60)
        assert (done.returncode, why in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
