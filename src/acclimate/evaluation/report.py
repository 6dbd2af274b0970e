"""Rendering an HTML report: one page template, one stylesheet, and inline charts."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from acclimate.evaluation import charts, summary
from acclimate.evaluation.charts import ACCENT, MUTED, OURS, RIVAL, chart
from acclimate.files import replacing

__all__ = ["ACCENT", "MUTED", "OURS", "RIVAL", "chart", "render"]


def render(
    template: str,
    path: str | PathLike[str] | None = None,
    *,
    title: str,
    intro: str = "",
    package: str = "acclimate.evaluation",
    **values: Any,
) -> str:
    """Fill a template from `package`'s templates folder, and write it to `path` if there is one.

    The template extends "base.html" and may import "parts.html" and "scores.html".
    All values are escaped.
    """
    folders = [jinja2.PackageLoader(each) for each in (package, "acclimate.evaluation")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent="{:.1f}".format,
        loss="{:.3f}".format,
        points=lambda value, digits=2: f"{value:+.{digits}f}".replace("-", "\N{MINUS SIGN}"),
        count="{:,}".format,
    )
    environment.globals.update(charts=charts, summary=summary, plot=_plot)
    html = environment.get_template(template).render(title=title, intro=intro, **values)
    if path is not None:
        with replacing(Path(path)) as draft:
            draft.write_text(html, encoding="utf-8")
    return html


def _plot(description: str, draw: Callable[..., None], *arguments: Any) -> Markup:
    return chart(lambda axes: draw(axes, *arguments), description)
