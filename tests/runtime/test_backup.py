"""`acclimate streams backup` and `restore`, and stores that are damaged."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from acclimate import AcclimateError, SettingError, StoreError
from acclimate.cli import app
from acclimate.runtime.stores import open_store

KILLED = """
import os, signal
from acclimate.runtime.stores import open_store
store = open_store("s.db")
store.swap([((f"late-{n}", "n"), None, bytes(300), None) for n in range(300)])
os.kill(os.getpid(), signal.SIGKILL)
"""
EARLY = sorted(f"early-{n}" for n in range(300))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(open_store("s.db")) as store:
        store.swap([((stream, "n"), None, bytes(300), None) for stream in EARLY])
    run("backup copy.db")


def run(line, state="s.db"):
    arguments = ["streams", *line.split(), "--state", state]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.split()


def test_an_open_store_is_backed_up_and_restored_with_its_permissions(caplog):
    caplog.set_level("INFO", "acclimate")
    Path("s.db").chmod(0o640)
    with closing(open_store("s.db")) as store:
        store.swap([(("new", "n"), None, b"1", None)])
        run("backup copy.db")
        store.delete("new")
        store.swap([(("newer", "n"), None, b"1", None)])
        run("restore copy.db")
        assert store.swap([(("new", "n"), b"1", b"2", None)])
        assert run("list") == [*EARLY, "new"]
    assert "deleted since the backup have returned" in caplog.text
    assert {Path(name).stat().st_mode & 0o777 for name in ("s.db", "copy.db")} == {0o640}
    run("restore copy.db", "elsewhere.db")
    assert run("list", "elsewhere.db") == [*EARLY, "new"]
    assert Path("elsewhere.db").stat().st_mode & 0o777 == 0o600


def test_after_a_crash_a_backup_has_the_log_and_a_restore_drops_it():
    for command, count in ("restore copy.db", 300), ("backup late.db", 600):
        subprocess.run([sys.executable, "-c", KILLED], check=False)
        assert Path("s.db-wal").stat().st_size
        run(command)
        assert len(run("list")) == count
    assert len(run("list", "late.db")) == 600


def copied_over_a_crash(path):
    subprocess.run([sys.executable, "-c", KILLED], check=False)
    shutil.copy("copy.db", path)


def overwritten(start, stop):
    def damage(path):
        content = bytearray(path.read_bytes())
        content[start:stop] = b"\xff" * (stop - start)
        path.write_bytes(content)

    return damage


def truncated(path):
    path.write_bytes(path.read_bytes()[:50_000])


@pytest.mark.parametrize(
    "damage", [copied_over_a_crash, overwritten(0, 200), overwritten(40_000, 50_000), truncated]
)
def test_a_damaged_store_is_named_replaces_no_backup_and_can_be_restored(damage):
    damage(Path("s.db"))
    for command in "list", "backup copy.db":
        with pytest.raises(StoreError, match=r"s\.db is damaged.*streams restore"):
            run(command)
    run("restore copy.db")
    assert run("list") == EARLY


def test_no_file_is_lost_to_a_slip(tmp_path):
    Path("data.csv").write_text("stream,label\n" * 20)
    Path("empty.db").touch()
    overwritten(40_000, 50_000)(Path(shutil.copy("copy.db", "bad.db")))
    open_store("other.db").close()
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for line, state, why in (
        ("backup s.db", "s.db", "part of the store"),
        ("backup s.db-wal", "s.db", "part of the store"),
        ("backup other.db", "s.db", "store of its own"),
        ("backup data.csv", "s.db", "as a backup"),
        ("backup copy.db", "typo.db", "no store"),
        ("restore typo.db", "s.db", "as a backup"),
        ("restore data.csv", "s.db", "as a backup"),
        ("restore empty.db", "s.db", "empty"),
        ("restore bad.db", "s.db", r"bad\.db"),
        ("restore copy.db", "data.csv", "not a store"),
    ):
        with pytest.raises(AcclimateError, match=why):
            run(line, state)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_redis_is_pointed_to_its_own_snapshots(own_redis):
    with pytest.raises(SettingError, match="redis-cli --rdb"):
        run("backup copy.db", own_redis.url)


def test_a_store_of_the_first_release_serves_as_a_backup():
    shutil.copy(Path(__file__).parents[1] / "released/format-1/streams.db", "old.db")
    with closing(open_store("s.db")) as store:
        run("restore old.db")
        assert list(store.streams()) == run("list", "old.db") != []
