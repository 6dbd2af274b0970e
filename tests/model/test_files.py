import os
import subprocess
import sys

import pytest

from acclimate.files import replacing


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400], ids=oct)
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, mode, named):
    (target := tmp_path / "out.csv").write_text("old")
    target.chmod(mode)
    with replacing(target, named=named) as draft:
        draft.write_text("new")
        assert (target.read_text(), draft.stat().st_mode & 0o077) == ("old", 0)
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", mode)
    assert list(tmp_path.iterdir()) == [target]


def test_a_new_file_gets_the_usual_mode_even_with_the_longest_name(tmp_path):
    (usual := tmp_path / "usual").touch()
    with replacing(target := tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX"))) as draft:
        draft.write_text("new")
    assert target.stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize("ending", ["raise KeyboardInterrupt", "os.kill(os.getpid(), 9)"])
def test_a_write_that_stops_leaves_only_the_old_file(tmp_path, ending):
    if "kill" in ending and sys.platform != "linux":
        pytest.skip("only Linux has files without a name")
    (target := tmp_path / "out.csv").write_text("old")
    script = f"""import os, pathlib, acclimate.files
with acclimate.files.replacing(pathlib.Path({str(target)!r})) as draft:
    print(draft.write_text("new"), flush=True)
    {ending}"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"3\n"
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(target, "old")]
