"""The package as users get it, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import acclimate

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
SCRIPT = """
import sys, acclimate, acclimate.cli
assert acclimate.__file__.startswith(sys.argv[1]), acclimate.__file__
sys.argv[:2] = ["acclimate"]
acclimate.cli.main()
"""


def wheel(folder):
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True
    )
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_outside_the_checkout(source, tmp_path, table, table_model):
    site = tmp_path / "site"
    install = [*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([*install, source(tmp_path)], check=True)
    table.to_csv(tmp_path / "data.csv", index=False)
    arguments = ["evaluate", table_model, "data.csv", "--scenarios", "clean", "--report", "r.html"]
    subprocess.run(
        [sys.executable, "-c", SCRIPT, site, *arguments],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        check=True,
    )
    assert "<svg" in (tmp_path / "r.html").read_text()

    def shipped(folder):
        return {f.relative_to(folder) for f in folder.rglob("*.*") if f.suffix != ".pyc"}

    assert shipped(site / "acclimate") == shipped(ROOT / "src" / "acclimate")


def test_every_public_name_exists():
    assert all(hasattr(acclimate, name) for name in acclimate.__all__)


def test_help_loads_no_heavy_library():
    code = "import sys, acclimate.cli; print({'numpy', 'torch', 'starlette'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
