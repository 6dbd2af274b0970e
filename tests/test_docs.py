"""The manual's examples run, its links resolve, and its reference pages agree with the code."""

import inspect
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_type_hints

import onnx
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.evaluation import Gain, Score
from acclimate.model import Manifest
from tests.runtime.toys import image_toy, pictures

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]
OPTION = r"--[a-z][a-z-]*"


def text(name):
    return (ROOT / "docs" / name).read_text()


def prose(markdown):
    return re.sub(r"^```.*?^```", "", markdown, flags=re.MULTILINE | re.DOTALL)


def section(markdown, title):
    """What stands under a heading, up to the next one below the page's title."""
    found = re.search(rf"^##+ {title}\n(.*?)(?=^##+ |\Z)", markdown, re.MULTILINE | re.DOTALL)
    assert found, f"there is no section {title!r}"
    return found[1]


def rows(markdown):
    """The cells of every table's rows, without the headers."""
    bodies = re.findall(r"^\|[-| ]+\|\n((?:\|.*\n)+)", markdown, re.MULTILINE)
    lines = "".join(bodies).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def named(markdown):
    """The names and calls in the first column of its tables."""
    return re.findall(r"`(.*?)`", " ".join(row[0] for row in rows(markdown)))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, table):
    """A page's blocks share their names. Only the README's may expect a file, `readings.csv`."""
    monkeypatch.chdir(tmp_path)
    if page == README:
        columns = ["site", "fault", "pressure", "flow", "valve"]
        table.set_axis(columns, axis=1).to_csv("readings.csv", index=False)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page.read_text()))
    assert [link for link in links if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    readme = README.read_text()
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    parts = (leaves(part, (*words, name)) for name, part in command.commands.items())
    return {name: leaf for part in parts for name, leaf in part.items()}


COMMANDS = leaves(get_command(app))


def options(command):
    """By their spelling; for a pair of flags, by the one that is not the default."""
    found = [each for each in command.params if each.param_type_name == "option"]
    return {(each.secondary_opts if each.default is True else each.opts)[0]: each for each in found}


def test_the_cli_page_names_every_command_and_nothing_else():
    page = text("cli.md")
    synopses = re.findall(r"^acclimate ((?:streams )?[a-z]+)", page, re.MULTILINE)
    assert sorted(synopses) == sorted(COMMANDS)
    known = {"--help"}.union(*map(options, [get_command(app), *COMMANDS.values()]))
    assert set(re.findall(rf"(?<![\w-]){OPTION}", page)) <= known


@pytest.mark.parametrize("name", COMMANDS)
def test_the_cli_page_has_each_option_and_its_default(name):
    page = text("cli.md")
    [synopsis] = re.findall(rf"^acclimate {name} .*", page, re.MULTILINE)
    tables = [section(page, name.split()[0])]
    tables += [section(page, f"{g.title()} options") for g in re.findall(r"(\w+) opt", synopsis)]
    if name == "bench":
        tables.append(section(text("research.md"), "The command"))
    stated = {
        option: row[1].strip("`")
        for row in rows("".join(tables))
        for option in re.findall(OPTION, row[0])
    }
    actual = options(COMMANDS[name])
    required = {option for option, each in actual.items() if each.required}
    assert set(re.findall(OPTION, synopsis)) == required
    assert stated.keys() == actual.keys() - required
    defaults = {
        option: str(each.default)
        for option, each in actual.items()
        if not each.is_flag and each.default not in (None, "")
    }
    assert {option: stated[option] for option in defaults} == defaults


def test_the_cli_page_has_each_environment_variable():
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    pattern = r"ACCLIMATE_[A-Z_]+"
    stated = re.findall(pattern, section(text("cli.md"), "Environment"))
    assert set(stated) == set(re.findall(pattern, sources))


def signature(name, function):
    """As the page writes it: no annotations and no `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize("name", acclimate.__all__)
def test_the_python_page_has_each_public_name(name):
    page, public = text("python.md"), getattr(acclimate, name)
    if inspect.isfunction(public):
        assert f" {signature(name, public)} ->" in " ".join(section(page, "Functions").split())
        return
    if issubclass(public, Exception):
        assert f"`{name}`" in [row[0] for row in rows(section(page, "Errors"))]
        return
    stated = {each.partition("(")[0]: each for each in named(section(page, name)) if "(" in each}
    for method, call in stated.items():
        assert call == signature(method, public if method == name else getattr(public, method))
    if public in (acclimate.Streams, acclimate.Model):
        methods = {k for k, each in vars(public).items() if inspect.isfunction(each)}
        assert stated.keys() - {name} == {each for each in methods if each[0] != "_"}


@pytest.mark.parametrize(
    ("page", "title", "struct"),
    [
        ("python.md", "Prediction", acclimate.Prediction),
        ("python.md", "Assessment", acclimate.Assessment),
        ("python.md", "Evaluation", acclimate.Evaluation),
        ("python.md", "A score", Score),
        ("python.md", "A gain", Gain),
        ("health.md", "What it reports", get_type_hints(acclimate.Streams.health)["return"]),
        ("formats.md", "The saved model", Manifest),
    ],
)
def test_the_reference_has_each_field(page, title, struct):
    names = {each for each in named(section(text(page), title)) if "(" not in each}
    assert names == set(struct.__struct_fields__)


def test_the_formats_page_has_each_field_of_the_schema():
    [row] = [row for row in rows(text("formats.md")) if row[0] == "`schema`"]
    fields = get_type_hints(Manifest)["schema"].__struct_fields__
    assert set(re.findall(r"`(\w+)`", row[1])) == set(fields)


def test_the_formats_page_has_the_versions_that_are_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image_toy(learns=True).save("model")
    with acclimate.Streams("model", "streams.db") as streams:
        streams.learn("ana", pictures(1)[0], "no", key="1")
    CliRunner().invoke(app, ["export", "model", "--out", "model.onnx"], catch_exceptions=False)
    manifest = json.loads(Path("model/manifest.json").read_text())
    metadata = {each.key: each.value for each in onnx.load("model.onnx").metadata_props}
    with closing(sqlite3.connect("streams.db")) as store:
        written = {
            "A saved model": manifest["acclimate_format"],
            "A stream's entries": max(v[0] for (v,) in store.execute("SELECT value FROM entries")),
            "A SQLite store": store.execute("PRAGMA user_version").fetchone()[0],
            "[An exported file](export.md)": int(metadata["acclimate_format"]),
        }
    stated = {row[0]: row[1] for row in rows(text("formats.md"))}
    assert {what: int(stated[what]) for what in written} == written


def header_in_row(count):
    Path("titled.csv").write_text("A title\n" * (count - 1) + "stream,label,a\ns,x,1\ns,y,2\n")
    acclimate.read("titled.csv")


def id_of_length(count):
    acclimate.Streams(image_toy()).predict("a" * count, pictures(1)[0])


def expiry_in_days(count):
    acclimate.Streams(image_toy(), expire=count * 86_400)


@pytest.mark.parametrize(
    ("what", "attempt"),
    [("The header", header_in_row), ("A stream's id", id_of_length), ("An expiry", expiry_in_days)],
)
def test_a_stated_limit_is_the_last_that_works(what, attempt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [limit] = [row[1] for row in rows(text("limits.md")) if row[0] == what]
    most = int(re.findall(r"\d+", limit.replace(",", ""))[-1])
    attempt(most)
    with pytest.raises(acclimate.AcclimateError):
        attempt(most + 1)
