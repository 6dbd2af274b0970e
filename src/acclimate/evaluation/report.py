"""The kit behind every HTML report: one page template, one stylesheet, and inline charts."""

import warnings
from collections.abc import Callable
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from acclimate.files import replacing

OURS, RIVAL, ACCENT, MUTED = "#1f5fbf", "#d9730d", "#c2364b", "#667085"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a stream may be called $x$
    "svg.fonttype": "none",  # the browser draws the text, in whatever script
    "svg.hashsalt": "acclimate",  # the same result gives the same bytes
    "font.size": 10,
    "text.color": "#344054",
    "axes.prop_cycle": cycler(color=[OURS, RIVAL, "#12876f", "#8250df", ACCENT, MUTED]),
    "axes.edgecolor": "#d0d5dd",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eaecf0",
    "xtick.color": "#d0d5dd",
    "xtick.labelcolor": MUTED,
    "ytick.left": False,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
}


def chart(
    draw: Callable[[Axes], object], description: str, size: tuple[float, float] = (4.8, 3.1)
) -> Markup:
    """Inline SVG of what `draw` puts on the axes, with a legend for whatever it labels.

    The default size, in inches, is legible both at half a page and on a phone.
    """
    svg = StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(size, layout="constrained")
        axes = figure.subplots()
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper left", ncols=3, handlelength=1.4, columnspacing=1.4)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=metadata)
    drawing = Markup(svg.getvalue().partition("<svg")[2])
    return Markup('<svg role="img" aria-label="{}"').format(description) + drawing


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

    The template extends "base.html" and may import "parts.html". All values are escaped.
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
        points=lambda value: f"{value:+.2f}".replace("-", "\N{MINUS SIGN}"),
        count="{:,}".format,
    )
    html = environment.get_template(template).render(title=title, intro=intro, **values)
    if path is not None:
        with replacing(Path(path)) as draft:
            draft.write_text(html, encoding="utf-8")
    return html
