"""One suite for every store, then what is particular to each."""

import re
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import inf
from select import select
from socketserver import ThreadingTCPServer
from threading import Thread

import numpy as np
import pytest
import redis

from acclimate import SettingError, StoreError
from acclimate.runtime.stores import open_store, sqlite
from tests.runtime.own_redis import OwnRedis
from tests.runtime.toys import ODD_IDS


@pytest.fixture
def store(place):
    with closing(open_store(place)) as store:
        yield store


def put(store, stream, name, value, lifetime=None):
    assert store.swap([((stream, name), *store.get([(stream, name)]), value, lifetime)])


def test_a_swap_commits_all_of_its_changes_or_none(store):
    a, b = ("a", "n"), ("b", "n")
    assert store.swap([(a, None, b"1", None)])
    assert not store.swap([(b, None, b"2", None), (a, b"0", b"2", None)])
    assert not store.swap([(a, None, b"2", None)])
    assert store.get([b, a]) == [None, b"1"]
    assert store.swap([(b, None, b"\0\xff", None), (a, b"1", b"3", None)])
    assert store.get([b, a]) == [b"\0\xff", b"3"]


def test_thousands_of_keys_come_back_in_the_order_asked(store):
    values = {(str(n), "n"): str(n).encode() for n in range(2500)}
    assert store.swap([(key, None, value, None) for key, value in values.items()])
    assert store.get(list(values)[::-1]) == list(values.values())[::-1]
    assert sorted(store.streams()) == sorted(stream for stream, _ in values)


def test_odd_ids_stay_distinct(store):
    ids = [*ODD_IDS, "a\0", "a\0b", "a:n"]
    for stream in ids:
        put(store, stream, "n", stream.encode())
    put(store, "a", "n:n", b"not a:n's")
    store.check()
    assert sorted(store.streams()) == sorted(ids)
    assert store.get([(stream, "n") for stream in ids]) == [stream.encode() for stream in ids]


def test_a_delete_removes_one_stream_whole_and_a_stale_writer_cannot_undo_it(store):
    put(store, "a", "state", b"1")
    put(store, "a", "receipt", b"2", 60)
    put(store, "ab", "state", b"3")
    assert store.entries("a") == {"state": b"1", "receipt": b"2"}
    assert store.delete("a")
    assert not store.swap([(("a", "state"), b"1", b"4", None)])
    assert (store.entries("a"), list(store.streams())) == ({}, ["ab"])
    assert not store.delete("a")


def test_only_entries_last_written_with_a_lifetime_expire(store):
    put(store, "brief", "n", b"1", 0.05)
    put(store, "mixed", "brief", b"1", 0.05)
    put(store, "mixed", "lasting", b"1", 60)
    put(store, "renewed", "n", b"1", 1)
    put(store, "renewed", "n", b"2")
    time.sleep(1.05)
    assert sorted(store.streams()) == ["mixed", "renewed"]
    assert store.entries("mixed") == {"lasting": b"1"}
    assert store.swap([(("brief", "n"), None, b"2", None)])


def test_a_streams_entries_expire_together_and_it_keeps_its_setting(store):
    def write(stream, name, lifetime=None, expire=None):
        assert store.swap([((stream, name), None, b"1", lifetime)], expire)

    for stream in "idle", "lifted", "busy":
        write(stream, "earlier", 60)
        write(stream, "state", expire=1)
    write("idle", "later")
    write("lifted", "later", expire=inf)
    for k in range(6):
        time.sleep(0.2)
        write("busy", f"{k}")
    assert sorted(store.streams()) == ["busy", "lifted"]
    assert [len(store.entries(stream)) for stream in ("idle", "lifted", "busy")] == [0, 3, 8]
    write("idle", "state")
    assert list(store.entries("idle")) == ["state"]


def test_threads_lose_no_update(store):
    def add_one(_):
        while True:
            [old] = store.get([("a", "n")])
            if store.swap([(("a", "n"), old, b"%d" % (int(old or 0) + 1), None)]):
                return

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(60)))
    assert store.get([("a", "n")]) == [b"60"]


WRITER = """
import sys
from acclimate.runtime.stores import open_store
store, keys, done = open_store(sys.argv[1]), [(str(n), "n") for n in range(200)], 0
print(flush=True), input()
while done < 40:
    held = store.get(keys)
    done += store.swap([(k, v, b"%4000d" % (int(v or 0) + 1), None) for k, v in zip(keys, held)])
"""


def test_two_processes_write_through_many_checkpoints(tmp_path):
    path, pipe = tmp_path / "streams.db", subprocess.PIPE
    command = [sys.executable, "-c", WRITER, path]
    writers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda writer: writer.communicate("\n"), writers))
    assert [writer.returncode for writer in writers] == [0, 0]
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert {int(value) for (value,) in db.execute("SELECT value FROM entries")} == {80}


def test_sqlite_commits_and_checkpoints_only_under_the_writers_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE", 0.01)
    with closing(open_store(tmp_path / "s.db")) as store:
        put(store, "a", "n", b"1")
        with closing(sqlite3.connect(tmp_path / "s.db-lock")) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            assert store.get([("a", "n")]) == [b"1"]
            for write in store.check, lambda: store.delete("a"):
                with pytest.raises(StoreError, match="locked"):
                    write()
        assert store.delete("a")


def test_sqlite_keeps_no_bytes_of_what_is_deleted_or_expired(tmp_path):
    with closing(open_store(tmp_path / "s.db")) as store:
        put(store, "expired-id", "n", b"expired-state", 0.001)
        time.sleep(0.01)
        put(store, "deleted-id", "n", b"deleted-state" * 500)
        put(store, "kept-id", "n", b"1")
        store.delete("deleted-id")
        on_disk = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"kept-id" in on_disk
    assert b"deleted-" not in on_disk
    assert b"expired-" not in on_disk


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE users (name)", "another program's"),
        (
            f"CREATE TABLE t (a); PRAGMA application_id = {0x4163636C}; PRAGMA user_version = 2",
            "newer format 2",
        ),
        (None, "not a database"),
    ],
    ids=["foreign", "newer", "text"],
)
def test_sqlite_leaves_a_file_that_it_cannot_use_as_it_was(tmp_path, script, message):
    path = tmp_path / "other.db"
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("stream,label\n" * 20)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        open_store(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_redis_holds_no_key_of_a_deleted_or_expired_stream(own_redis):
    with closing(open_store(own_redis.url)) as store, redis.from_url(own_redis.url) as client:
        put(store, "a", "state", b"1")
        put(store, "a", "receipt", b"1", 60)
        put(store, "b", "state", b"1", 0.01)
        put(store, "c", "receipt", b"1", 60)
        store.swap([(("c", "state"), None, b"1", None)], 0.01)
        store.swap([(("a", "more"), None, b"1", None)], 60)
        store.delete("a")
        time.sleep(0.05)
        assert client.keys() == []


def test_redis_errors_leave_out_the_password(own_redis):
    with pytest.raises(StoreError, match=f"redis://127.0.0.1:{own_redis.port}/0") as error:
        open_store(own_redis.url.replace("hunter2", "hunter3"))
    assert "hunter" not in str(error.value)


def test_another_kind_of_url_is_not_taken_for_a_path():
    with pytest.raises(SettingError, match="not postgres://"):
        open_store("postgres://")


@pytest.mark.parametrize(
    "url",
    [
        "redis:/:secret@127.0.0.1:{port}/0",
        "redis://127.0.0.1:{port}/secret@127.0.0.1:{port}/0",
        "redis://:secret@127.0.0.1:{port}/prod",
        "redis://:secret@127.0.0.1:{port}/0?patience=3",
    ],
)
def test_a_malformed_redis_url_is_refused_without_its_password(own_redis, url):
    with pytest.raises(SettingError, match="a Redis URL reads") as refusal:
        open_store(url.format(port=own_redis.port))
    assert "secret" not in str(refusal.value)


def test_the_redis_password_may_come_from_the_environment(own_redis, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_REDIS_PASSWORD", "hunter2")
    with closing(open_store(f"redis://127.0.0.1:{own_redis.port}")) as store:
        assert store.get([("ana", "name")]) == [None]


def test_a_delete_that_a_reader_keeps_from_erasing_says_so_and_can_be_repeated(tmp_path):
    with closing(open_store(tmp_path / "s.db")) as store:
        store.swap([(("PRIVATE", "name"), None, b"value", None)])
        with closing(sqlite3.connect(tmp_path / "s.db")) as reader:
            reader.executescript("BEGIN; SELECT * FROM entries;")
            with pytest.raises(StoreError, match="delete it again"):
                store.delete("PRIVATE")
        assert not store.delete("PRIVATE")
        assert not any(b"PRIVATE" in file.read_bytes() for file in tmp_path.iterdir())


def test_sqlite_is_private_and_acknowledges_nothing_once_its_file_is_gone(tmp_path):
    with closing(open_store(tmp_path / "s.db")) as store:
        assert (tmp_path / "s.db").stat().st_mode & 0o077 == 0
        (tmp_path / "s.db").unlink()
        with pytest.raises(StoreError, match="removed or replaced"):
            store.swap([(("ana", "name"), None, b"value", None)])


def test_sqlite_erases_the_copies_that_moving_a_row_left_behind(tmp_path):
    path, ids = tmp_path / "s.db", [f"person-{n}-x" for n in range(6000)]
    open_store(path).close()
    order = np.random.default_rng(3).permutation(ids).tolist()
    with closing(sqlite3.connect(path)) as db, db:  # quicker than a commit for each
        db.execute("PRAGMA secure_delete = ON")
        rows = [(stream, name, bytes(60)) for name in ("n", "a" * 57, "b" * 57) for stream in order]
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, NULL)", rows)
        db.executemany("DELETE FROM entries WHERE stream = ?", [(s,) for s in sorted(ids)[::2]])
    kept = set(sorted(ids)[1::2])
    strays = set(re.findall(r"person-\d+-x", path.read_text("latin-1"))) - kept
    if not strays:
        pytest.skip("this version of SQLite left no copies")
    with closing(open_store(path)) as store:
        store.delete(min(strays))
        assert set(store.streams()) == kept
    assert min(strays).encode() not in path.read_bytes()


def test_sqlite_needs_no_more_variables_than_old_versions_allow(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def limited(*arguments, **options):
        db = connect(*arguments, **options)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    monkeypatch.setattr(sqlite3, "connect", limited)
    keys = [(str(n), "n") for n in range(2500)]
    with closing(open_store(tmp_path / "s.db")) as store:
        assert store.swap([(key, None, b"1", None) for key in keys], 60)
        assert store.get(keys) == [b"1"] * 2500


def test_redis_is_found_again_after_a_failover_behind_one_address(own_redis, tmp_path):
    second, primary = OwnRedis(tmp_path).start(), own_redis

    def forward(client, *_):
        with socket.create_connection(("127.0.0.1", primary.port)) as server:
            while content := (source := select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(content)

    with ThreadingTCPServer(("127.0.0.1", 0), forward) as proxy:
        Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            url = f"redis://:hunter2@127.0.0.1:{proxy.server_address[1]}/0"
            with closing(open_store(url)) as store, redis.from_url(own_redis.url) as demoted:
                store.check()
                primary = second
                demoted.replicaof("127.0.0.1", second.port)
                with pytest.raises(StoreError, match="read only"):
                    store.check()
                put(store, "a", "n", b"1")
            with closing(open_store(second.url)) as store:
                assert store.entries("a") == {"n": b"1"}
        finally:
            proxy.shutdown()
            second.kill()
