"""A report as a JSON record and as one self-contained page."""

from datetime import UTC, datetime
from pathlib import Path

import jinja2

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.reports.bench_view import compare, comparison_view
from omni_ascend.evaluation.reports.view import SIMULATED, View, number
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json
from omni_ascend.support import files
from omni_ascend.version import VERSION

_FORMAT = 1


def stamped(kind: str, results: Json) -> Json:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"version": _FORMAT, "kind": kind, "created": created, "omni_ascend": VERSION, **results}


def report_path(output: Path, kind: str) -> Path:
    """Where the JSON goes. Called before the run, so that a bad path wastes no time."""
    if output.suffix.lower() in (".json", ".html") and not output.is_dir():
        path = output.with_suffix(".json")
    else:
        path = output / f"{kind}-{datetime.now():%Y%m%d-%H%M%S-%f}.json"
    files.protect_newer(path, _FORMAT, "report")
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(trial := path.with_name(f".{path.name}")):
        pass
    trial.unlink()
    return path


def save_report(path: Path, report: Json, view: View) -> Path:
    """Write the JSON and the page beside it, and return the page's path."""
    files.write_record(path, _FORMAT, report)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters["number"] = number
    page = pages.get_template("page.html").render(view=view, report=report, banner=SIMULATED)
    files.write_text(path.with_suffix(".html"), page)
    return path.with_suffix(".html")


def read_bench(path: Path) -> Json:
    if path.suffix.lower() == ".html":
        path = path.with_suffix(".json")
    report = files.read_record(path, _FORMAT, "bench report")
    try:
        comparison_view(compare(report, report))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise OmniError(
            phrase("{path} is not a whole report of bench.", path=path),
            "Name a JSON file that bench wrote.",
        ) from None
    return report
