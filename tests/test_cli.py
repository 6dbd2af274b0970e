"""What all commands share."""

from importlib.metadata import version

from typer.testing import CliRunner

import acclimate
from acclimate.cli import app


def test_the_version():
    assert acclimate.__version__ == version("acclimate")
    result = CliRunner().invoke(app, "--version")
    assert (result.exit_code, result.stdout) == (0, f"acclimate {version('acclimate')}\n")


def test_a_bad_choice_is_refused_in_plain_words():
    result = CliRunner().invoke(app, "fit a.csv --out model --method best")
    assert result.exit_code == 2
    assert "'--method': 'best' is not one of" in result.output
