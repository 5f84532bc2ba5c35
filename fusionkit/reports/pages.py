"""What the self-contained HTML reports share: templates, embedded plots, and saving."""

import base64
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import attrs
import jinja2
from matplotlib.figure import Figure

from fusionkit import __version__
from fusionkit.formats.outputs import claim_output
from fusionkit.reports import plots
from fusionkit.reports.terminal import formatted, without_surrogates
from fusionkit.runtime.files import write_text

_MARK = b'<meta name="generator" content="fusionkit'


@attrs.frozen
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    @property
    def uri(self) -> str:
        encoded = base64.b64encode(plots.rendered(self.figure, "svg")).decode()
        return f"data:image/svg+xml;base64,{encoded}"


def claim_report(path: Path, inputs: Iterable[Path] = ()) -> None:
    claim_output(path, _MARK, inputs)


def render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader("fusionkit.reports")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["cell"] = formatted
    today = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    return environment.get_template(template).render(version=__version__, today=today, **values)


def write_report(path: Path, page: str) -> None:
    claim_report(path)
    write_text(path, without_surrogates(page))


def save_plots(found: Sequence[Plot], folder: Path, form: str) -> None:
    for plot in found:
        plots.claim_plot(folder / f"{plot.name}.{form}")
    for plot in found:
        plots.save_plot(plot.figure, folder / f"{plot.name}.{form}")
