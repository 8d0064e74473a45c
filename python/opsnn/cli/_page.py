"""The page that `opsnn explain --html` writes. It has no script and loads nothing."""

import importlib.resources
from collections.abc import Iterable, Iterator, Sequence

from opsnn import _planning
from opsnn._planning import Report, Settings
from opsnn.cli import _charts, _graph, _model, _shares, _wording
from opsnn.cli._markup import Child, Markup, element

_MOST_ROWS = 4096


def _card(title: str, remark: Child, *body: Child) -> Markup:
    return element("section", element("h2", title), element("p.remark", remark), body)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    head = element("tr", (element("th", header.lstrip(">")) for header in headers))
    body = (element("tr", (element("td", str(cell)) for cell in row)) for row in rows)
    return element("table", head, body)


def _key(style: str, label: str) -> Markup:
    return element("span.key", element(f"i.{style}"), label)


def _time(seconds: float) -> str:
    return _wording.scaled(seconds, "s").replace("us", "\N{MICRO SIGN}s")


def _headlines(report: Report) -> Iterator[tuple[str, str]]:
    busy = len(report["cores"])
    yield f"{report['elements']:,}", f"elements, {_wording.scaled(report['bytes'], 'B')} to move"
    if "profile" not in report:
        yield str(busy), "thread" if busy == 1 else "threads"
        yield _time(report["roofline"]["least_seconds"]), "at the measured limits"
    elif report["simulated"]:
        yield f"{_model.cores_at_work(report)} of {report['profile']['cores']}", "cores at work"
        if report["timelines"]:
            seconds = report["timelines"]["planned"]["microseconds"] / 1e6
            yield _time(seconds), "modelled, never calibrated"
    if _model.is_timed(report):
        yield f"{_model.share_of_roofline(report):.0%}", "of the modelled roofline"
        bound = "Copy bound" if report["model"]["bound"] == "copies" else "Compute bound"
        yield bound, f"by {_model.UNIT_NAMES[_model.busiest_unit(report)]}"
    elif report["bound"]:
        intensity = f"{report['arithmetic_intensity']:.3g} FLOP per byte"
        yield f"{report['bound'].capitalize()} bound", intensity


def _findings(report: Report) -> Iterator[Markup]:
    for part in report.get("on_cpu", ()):
        yield element("p.finding.warning", element("b", "On the CPU "), _wording.fall_back(part))
    if report.get("simulated") is False:
        yield element("p.finding.warning", "The call is too large to simulate.")
    for found in report.get("findings", []):
        severity = "error" if found["severity"] == "error" else "warning"
        label = element("b", severity.capitalize(), " ")
        yield element(f"p.finding.{severity}", label, _wording.finding(found))


def _core_split(report: Report) -> Markup:
    worker = "core" if "profile" in report else "thread"
    remark: list[Child] = [
        f"Elements on each {worker}.",
        _key("tile", "tiles"),
        _key("tail", "last tile"),
    ]
    if _wording.counts_units(report):
        remark = ["Units of work on each thread; the notes say what one is."]
    if chart := _charts.boxes(report):
        remark = ["Each core's box of the results, with the axes in the kernel's order."]
    headers, rows = _shares.table(report, shortened=False)
    table = _table(headers, rows[:_MOST_ROWS])
    return _card(
        f"{worker.capitalize()} split",
        remark,
        chart or _charts.core_split(report),
        element("details", element("summary", f"Each {worker}'s share"), table),
    )


def _plan(report: Report) -> Markup:
    fields = _planning.fields_of(report)
    pairs = (element("div", element("dt", k), element("dd", str(v))) for k, v in fields.items())
    parts = [element("dl", pairs)]
    if report.get("buffers"):
        for space, used, room in _model.memories(report):
            heading = element("h3", f"{space.capitalize()} buffer, {used / room:.0%} full")
            parts += [heading, _charts.buffers(report, space, used, room)]
        table = _table(*_model.buffers(report))
        parts.append(element("details", element("summary", "Each buffer"), table))
    return _card("Plan", ["For the kernel ", element("code", report["kernel"]), "."], parts)


def _sections(report: Report) -> Iterator[Markup]:
    if tables := [_table(*each) for each in _graph.tables(report)]:
        yield _card("Graph", "The rest of this page is about its last node.", tables)
    if report["cores"]:
        yield _core_split(report)
    if stages := _wording.stages(report):
        remark = "All cores finish a stage before any starts the next."
        yield _card("Stages", remark, _table(["Stage", "Cores", "Cycles"], stages))
    if report.get("timelines") and report["cores"]:
        remark = f"The slowest core, with its tiles numbered. {_wording.MODEL_WARNING}"
        yield _card("Pipeline timeline", remark, _charts.pipeline(report))
    halves = [_plan(report)]
    if report["arithmetic_intensity"]:
        remark = (
            f"Limits of {_wording.limits(report)}. At best, bound by {_wording.verdict(report)}."
        )
        if _model.is_timed(report):
            remark += f" This plan is bound by {_model.bound(report)}."
            remark += f" Its copies: {_model.traffic(report)}."
        halves.append(_card("Roofline", remark, _charts.roofline(report)))
    yield element("div.halves", halves)
    notes = [
        [element("code", each["kernel"]), f" declined: {each['reason']}"]
        for each in report["declined"]
    ]
    if items := [element("li", note) for note in (*notes, *report["notes"])]:
        yield element("section", element("h2", "Why this plan"), element("ul", items))


def render(report: Report, settings: Settings) -> str:
    style = importlib.resources.files("opsnn.cli").joinpath("_page.css").read_text("utf-8")
    call = _wording.call(report, settings)
    headlines = (element("div", element("b", a), element("span", b)) for a, b in _headlines(report))
    head = element(
        "head",
        Markup('<meta charset="utf-8">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        element("title", f"{report['operator']}: opsnn explain"),
        element("style", Markup(style)),
    )
    body = element(
        "body",
        element("h1", report["operator"], " ", element("small", call)),
        element("p.remark", f"On {_wording.device(report)}"),
        element("div.headlines", headlines),
        _findings(report),
        _sections(report),
    )
    return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}\n"
