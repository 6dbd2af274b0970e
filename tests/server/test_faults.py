"""Crashes, races, overload and failing stores, with real processes."""

import json
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.runtime.toys import assert_as_reference, pictures, reference
from tests.server.own_server import path, png, wait_until

X = pictures(1000)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


@pytest.fixture
def pool():
    with ThreadPoolExecutor(70) as pool:
        yield pool


def test_kill_9_under_load_loses_no_acknowledged_sample_or_label(start, model, lasting, pool):
    answers = {f"s{n}": [] for n in range(8)}
    labels = [model.labels[n % 3] if n % 2 else None for n in range(len(X))]

    def request(server, stream, n):  # a correction has the key of the sample before it
        return server.answer(stream, X[n], key=f"k{n // 2}", label=labels[n])

    def send(server, stream, until):
        with suppress(httpx.TransportError):
            while (n := len(answers[stream])) < until:
                answers[stream].append(request(server, stream, n))

    first = start("--state", lasting)
    senders = [pool.submit(send, first, stream, len(X) - 5) for stream in answers]
    wait_until(lambda: min(map(len, answers.values())) >= 10)
    first.kill()
    for sender in senders:
        sender.result()

    second = start("--state", lasting)
    for stream, given in answers.items():
        assert second.seen(stream) - given[-1]["seen"] in (0, 1)  # the kill may have taken a reply
        assert [request(second, stream, n) for n in (2, 3)] == given[2:4]
        send(second, stream, sent := len(given) + 5)
        adapt = [label is None for label in labels]
        assert_as_reference(given, model, [stream] * sent, X[:sent], labels, adapt)


def test_replicas_and_the_command_share_a_stream(start, model, folder, lasting, pool, tmp_path):
    replicas = start("--state", lasting), start("--state", lasting)
    twins = list(pool.map(lambda n: replicas[n % 2].answer("once", X[0], key="k"), range(8)))
    assert (twins, replicas[0].seen("once")) == ([twins[0]] * 8, 1)
    taught = list(
        pool.map(lambda n: replicas[n % 2].answer("once", X[1], "k", label="no"), range(8))
    )
    assert taught == [taught[0]] * 8
    answers = twins[0], taught[0], replicas[1].answer("once", X[2])
    assert_as_reference(answers, model, ["once"] * 3, X[:3], [None, "no", None], [1, 0, 1])

    np.savez(tmp_path / "in.npz", x=X[:200], stream=["s"] * 200)
    line = f"-m acclimate predict {folder} in.npz --out out.parquet --state {lasting}"
    command = subprocess.Popen([sys.executable, *line.split()], cwd=tmp_path)
    taken = {}  # by its place in the stream: each sample and its confidence

    def send(replica):
        for n in count():
            answer = replica.answer("s", X[n % len(X)])
            assert (
                taken.setdefault(answer["seen"], row := (n % len(X), answer["confidence"])) is row
            )
            if command.poll() is not None:
                return

    list(pool.map(send, replicas))
    rows = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert rows["seen"] == sorted(set(rows["seen"]) - set(taken))
    taken |= dict(zip(rows["seen"], enumerate(rows["confidence"]), strict=True))
    samples, confidences = zip(*(taken[n + 1] for n in range(replicas[0].seen("s"))), strict=True)
    expected, _ = reference(model, "s" * len(taken), X[list(samples)])
    np.testing.assert_allclose(confidences, expected.max(1), atol=1e-5)

    # A delete on one replica while the other is writing: the count starts again, and stays low.
    before = replicas[0].seen("s")
    later = [pool.submit(replicas[0].answer, "s", X[0]) for _ in range(20)]
    replicas[1].http.delete(path("s")).raise_for_status()
    afresh = sorted(seen for sent in later if (seen := sent.result()["seen"]) <= before)
    assert afresh == list(range(1, replicas[1].seen("s") + 1))


def test_bad_requests_in_a_batch_spoil_only_themselves(start, model, stalled, pool):
    server = start()
    bad = {
        "NaN": json.dumps({"x": np.full((8, 8), np.nan).tolist()}).encode(),
        "(8, 8)": X[0, :5],
        "cannot be read": png(X[0])[:60],
        "named values": {"features": {"a": 1}},
    }
    ids = [f"s{n}" for n in range(63)]
    with stalled():
        pool.submit(server.post, "in front", X[0])
        wait_until(lambda: server.metric("queue") == 1)
        refused = [pool.submit(server.post, "s0", body) for body in bad.values()]
        answered = [pool.submit(server.answer, *sample) for sample in zip(ids, X, strict=False)]
        wait_until(lambda: server.metric("queue") == 68)
    assert_as_reference([sent.result() for sent in answered], model, ids, X[:63])
    for cause, sent in zip(bad, refused, strict=True):
        assert sent.result().status_code == 422
        assert cause in sent.result().json()["error"]
    assert server.seen("s0") == 1
    assert server.metric("batch_size_count") <= 2


def test_overload_gets_429_and_shutdown_answers_the_rest_in_order(start, model, stalled, pool):
    server = start("--max-queue", 5)
    with stalled():
        sent = []
        for n in range(5):
            sent.append(server.send(pool, "a", None if n == 2 else png(X[n])))
            wait_until(lambda: server.metric("queue") == len(sent))
        refused = server.post("a", X[0])
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        server.process.terminate()
        with pytest.raises(httpx.TransportError):
            wait_until(lambda: not server.http.get("/metrics"))
    assert_as_reference([s.result() for s in sent[:2]], model, "aa", X[:2])
    assert_as_reference([s.result() for s in sent[3:]], model, "aa", X[3:5])
    assert server.process.wait() == 0


def test_large_images_hold_up_only_their_own_stream(start, model, pool):
    server, large = start(), png(np.zeros((7000, 7000, 3), np.uint8))
    sent = []
    for file in large, large, large, png(X[0]):
        sent.append(server.send(pool, "a", file))
        wait_until(lambda: server.metric("queue") + sum(s.done() for s in sent) >= len(sent))
    for small in X[1], png(np.zeros((600, 800), np.uint8)):
        server.answer("b", small)
    assert not sent[2].done()
    server.http.delete(path("a")).raise_for_status()
    assert ([each.result()["seen"] for each in sent], server.seen("a")) == ([1, 2, 3, 4], 0)


def test_stalled_clients_are_dropped_and_do_not_spoil_a_shutdown(start):
    server, stopping = start(), start()
    head = b"POST /v1/streams/a/predict HTTP/1.1\r\nhost: localhost\r\n"
    half_a_body = head + b"content-length: 100\r\n\r\n{"
    answered = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
    with ExitStack() as stack:

        def client(server, sent):
            connection = socket.create_connection(("127.0.0.1", server.port), 60)
            stack.enter_context(connection).sendall(sent)
            return stack.enter_context(connection.makefile("rwb", 0))

        silent = [client(server, sent) for sent in (b"", head, answered)]
        assert b"200" in silent[2].readline()
        silent[2].write(head)
        stalled = [client(each, half_a_body) for each in (server, stopping)]
        wait_until(lambda: stopping.metric("queue") == 1)
        stopping.process.terminate()
        assert [each.read()[:12] for each in stalled] == [b"HTTP/1.1 408"] * 2
        assert not any(b"HTTP" in each.read() for each in silent)
    assert (stopping.process.wait(), server.answer("a", X[0])["seen"]) == (0, 1)


@linux_only
def test_many_large_bodies_take_bounded_memory(start, pool):
    server, body = start(), bytes(30 << 20)
    pieces = [memoryview(body)[at : at + (1 << 20)] for at in range(0, len(body), 1 << 20)]
    replies = pool.map(lambda _: server.post("a", map(bytes, pieces)), range(24))
    assert {reply.status_code for reply in replies} <= {422, 429}
    wrong_form = b'{"y": [%s0]}' % (b"0.5," * 900_000)
    assert {server.post("a", wrong_form).status_code for _ in range(20)} == {422}
    with open(f"/proc/{server.process.pid}/status") as status:  # noqa: PTH123
        [peak] = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
    assert peak < 500_000  # kB, where 800 MB were sent
    assert server.answer("a", X[0])["seen"] == 1


def assert_survives(server, model, fail, mend):
    answers = [server.answer("a", X[0])]
    fail()
    assert server.post("a", X[1]).status_code == server.http.get("/healthz").status_code == 503
    mend()
    assert server.http.get("/healthz").status_code == 200
    assert_as_reference([*answers, server.answer("a", X[2])], model, "aa", X[[0, 2]])


def test_redis_down_gets_503_until_it_is_back(start, model, own_redis):
    server = start("--state", own_redis.url)
    assert "hunter2" not in server.said
    assert_survives(server, model, own_redis.kill, own_redis.start)


@linux_only
def test_a_full_disk_gets_503_until_there_is_room(start, model, tmp_path):
    server = start()

    def limit(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fill():
        limit((tmp_path / "streams.db-wal").stat().st_size + 100)  # the next write is torn

    assert_survives(server, model, fill, lambda: limit(resource.RLIM_INFINITY))
