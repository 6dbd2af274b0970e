"""The manual's examples run, its links resolve, and its reference pages agree with the code."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from pydantic_core import from_json
from typer.main import get_command

import acclimate
from acclimate.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


def code(place):
    """`data.pixels.MAX_PIXELS` is that name in `acclimate.data.pixels`."""
    module, _, name = place.rpartition(".")
    return getattr(import_module(f"acclimate.{module}"), name)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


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
    assert stated.keys() == actual.keys()
    assert set(re.findall(OPTION, synopsis)) == {k for k, each in actual.items() if each.required}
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
    members = " ".join(row[0] for row in rows(section(page, name)))
    stated = {call.partition("(")[0]: call for call in re.findall(r"`(\w+\(.*?\))`", members)}
    for method, call in stated.items():
        assert call == signature(method, public if method == name else getattr(public, method))
    if public is acclimate.Streams:
        assert stated.keys() == {name, *(each for each in vars(public) if each[0] != "_")}


@pytest.mark.parametrize(
    ("page", "title", "struct"),
    [
        ("python.md", "Prediction", "runtime.Prediction"),
        ("python.md", "Assessment", "fitting.Assessment"),
        ("python.md", "Evaluation", "evaluation.Evaluation"),
        ("python.md", "A score", "evaluation.Score"),
        ("python.md", "A gain", "evaluation.Gain"),
        ("formats.md", "The saved model", "model.Manifest"),
    ],
)
def test_the_reference_has_each_field(page, title, struct):
    names = " ".join(row[0] for row in rows(section(text(page), title)))
    assert set(re.findall(r"`(\w+)`", names)) == set(code(struct).__struct_fields__)


def test_the_formats_page_has_the_versions():
    page = text("formats.md")
    index, entry = code("runtime.stores.redis.INDEX"), code("runtime.stores.redis.ENTRY")
    assert [int(row[1]) for row in rows(section(page, "Versions and compatibility"))] == [
        code("model.FORMAT"),
        code("runtime.records.FORMAT"),
        code("runtime.stores.sqlite.FORMAT"),
        int(index.split(":")[1]),
        code("runtime.export.FORMAT"),
    ]
    assert all(each in page for each in (index, entry, f"opset {code('training.export.OPSET')}"))


def deepest_json():
    """The server's parser has the limit, and no constant for it."""
    for depth in range(1, 1000):
        try:
            from_json("[" * (depth + 1) + "0" + "]" * (depth + 1))
        except ValueError:
            return depth
    return None


def test_the_limits_page_has_the_numbers_in_the_code():
    mb, day = 1 << 20, 86_400
    sides = inspect.signature(code("modalities.fit_preprocessor")).parameters
    actual = {
        "An image": code("data.pixels.MAX_PIXELS") / 1e6,
        "A number": code("modalities.scaling.MOST_SPREADS"),
        "A stream's id": code("runtime.batch.MAX_ID"),
        "The header": code("data.sources.header.SEARCHED_ROWS"),
        "A row of a text file": code("data.sources.delimited.PARSED_BYTES") / mb,
        "A window": code("cli.options.Window").__metadata__[0].min,
        "Classes": code("fitting.settings.MOST_CLASSES"),
        "Streams, to test whether adapting helps": code("fitting.trial.FEWEST_STREAMS"),
        "A category's levels": code("modalities.table.MOST_LEVELS"),
        "An image's side, for the default encoder": sides["largest_side"].default,
        "An image's side, for your own encoder": code("fitting.workshop.OWN_ENCODER_SIDE"),
        "An image's side, for the paper preset": code("nn.paper.SMALLEST_SIDE"),
        "Samples in one commit of `predict` or `predict_many`": code("runtime.lanes.MAX_ROWS"),
        "Waiting for a lock or a reply": code("runtime.stores.base.PATIENCE"),
        "An expiry, of streams or keys": code("runtime.engine.CENTURY") / day,
        "Remembering a run of `predict`": code("runtime.job.KEEP_JOBS") / day,
        "A request's line and headers": code("server.run.MAX_HEAD") / 1024,
        "Time for a body to arrive": code("server.bodies.UPLOAD_SECONDS"),
        "A body that is an image file": code("server.bodies.MAX_IMAGE") / mb,
        "A JSON body": code("server.bodies.MAX_JSON") / mb,
        "Nesting of JSON": deepest_json(),
        "Samples in a batch": code("server.bodies.MAX_SAMPLES"),
        "Unanswered requests": None,  # an option
        "Unanswered bodies, together": code("server.bodies.MAX_HELD") / mb,
        "Waiting in the queue": code("server.batcher.MAX_WAIT"),
        "Finishing requests after SIGTERM": code("server.run.GRACE_SECONDS"),
    }

    def number(limit):
        """The first, or the upper end of a range."""
        found = re.search(r"\b(?:\d+ to )?(\d[\d,^]*)", limit)
        return found and float(found[1].replace(",", "").replace("10^", "1e"))

    assert {what: number(limit) for _, what, limit, _ in rows(text("limits.md"))} == actual
