"""The charts on the page of `opsnn explain`, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from opsnn._planning import Report
from opsnn.cli import _model, _shares, _wording
from opsnn.cli._markup import Child, Markup, element

_WIDE, _NARROW = 1080, 520
_LEFT = 72
_MOST_COLUMNS = 256
_MOST_TILES_IN_COLUMN = 40
_MOST_TILES_IN_TIMELINE = 16
_MOST_SPANS_IN_LANE = 100
_UNITS = {"move_in": "Move in", "matrix": "Matrix", "compute": "Vector", "move_out": "Move out"}


def _svg(width: int, height: float, label: str, *children: Child) -> Markup:
    return element("svg", children, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def _box(style: str, x: float, y: float, width: float, height: float, tip: str = "") -> Markup:
    title = element("title", tip) if tip else ""
    size = {"width": max(width, 0.4), "height": max(height, 0.4)}
    return element(f"rect.{style}", title, x=x, y=y, rx=1.5, **size)


def _text(text: str, x: float, y: float, anchor: str = "middle", style: str = "tick") -> Markup:
    return element(f"text.{style}", text, x=x, y=y, text_anchor=anchor)


def _line(x1: float, y1: float, x2: float, y2: float, style: str = "grid") -> Markup:
    return element(f"line.{style}", x1=x1, y1=y1, x2=x2, y2=y2)


def _ticks(top: float, about: int) -> range:
    """Round whole numbers from 0 to `top`."""
    rough = max(top / about, 1)
    power = 10 ** math.floor(math.log10(rough))
    return range(0, int(top) + 1, next(s * power for s in (1, 2, 5, 10) if s * power >= rough))


def _tile_lengths(core: Mapping[str, Any]) -> list[int]:
    """Too many tiles to tell apart are drawn as one, under the last."""
    lengths = [end - start for start, end, _ in core.get("stores", [])]
    length = _shares.elements(core)
    if 0 < len(lengths) == core["tiles"] <= _MOST_TILES_IN_COLUMN and sum(lengths) == length:
        return lengths
    return [part for part in (length - core["tail"], core["tail"]) if part > 0] or [0]


def core_split(report: Report) -> Markup:
    """A column for each core, with its tiles stacked in order."""
    cores = {core["core"]: core for core in report["cores"]}
    count = max(report["profile"]["cores"] if "profile" in report else 0, max(cores) + 1)
    shown = sorted({*range(0, count, math.ceil(count / _MOST_COLUMNS)), count - 1})
    faulty = {f["core"] for f in report.get("findings", []) if f["severity"] == "error"}
    tallest = max(max(sum(_tile_lengths(core)) for core in cores.values()), 1)
    in_units = _wording.counts_units(report)
    sizes = [] if _shares.are_ranges(report) else _shares.shape(report)
    floor, height = 150, 140
    scale = height / tallest
    pitch = (_WIDE - _LEFT) / len(shown)
    width = min(pitch * 0.8, 120)

    parts = []
    for tick in _ticks(tallest, 4):
        y = floor - tick * scale
        parts += [_line(_LEFT, y, _WIDE, y), _text(f"{tick:,}", _LEFT - 8, y + 4, "end")]
    for place, index in enumerate(shown):
        x = _LEFT + pitch * (place + 0.5) - width / 2
        if place % math.ceil(len(shown) / 24) == 0:
            parts.append(_text(str(index), x + width / 2, floor + 18))
        if index not in cores:
            style, state = ("fault", "failed") if index in faulty else ("idle", "stored nothing")
            parts.append(_box(style, x, floor - 4, width, 4, f"{index}: {state}"))
            continue
        core, y = cores[index], float(floor)
        tip = (
            f"{index}: {_shares.in_words(core, sizes)} in "
            f"{_wording.counted(core['tiles'], 'tile')}, the last of {core['tail']:,}"
        )
        lengths = _tile_lengths(core)
        if in_units:
            tip, lengths = f"{index}: units [{core['start']:,}, {core['end']:,})", [sum(lengths)]
        column = [element("title", tip)]
        for tile, length in enumerate(lengths, 1):
            y -= length * scale
            is_tail = tile == len(lengths) and not in_units
            style = "fault" if index in faulty else "tail" if is_tail else "tile"
            column.append(_box(style, x, y, width, length * scale - 1))
        parts.append(element("g", column))
    return _svg(_WIDE, floor + 24, "Elements and tiles of each core", parts)


def boxes(report: Report) -> Markup | None:
    """The results as a map of who stores what, if the cores cut them along two axes."""
    sizes = _shares.shape(report)
    # Cores that add atomically have one box between them.
    owners: dict[_shares.Box, list[Mapping[str, Any]]] = {}
    for core in report["cores"]:
        if (box := _shares.box(core, sizes)) is None:
            return None
        owners.setdefault(box, []).append(core)
    cut = [k for k, size in enumerate(sizes) if any(len(box[k]) < size for box in owners)]
    if len(cut) != 2 or len(owners) > _MOST_COLUMNS:
        return None
    down, across = cut
    faulty = {f["core"] for f in report["findings"] if f["severity"] == "error"}
    top, height = 20, 220
    x_scale, y_scale = (_WIDE - _LEFT) / sizes[across], height / sizes[down]
    parts = [
        _text("0", _LEFT - 8, top - 6, "end"),
        _text(f"{sizes[across]:,}", _WIDE, top - 6, "end"),
        _text(f"{sizes[down]:,}", _LEFT - 8, top + height - 2, "end"),
    ]
    for box, cores in owners.items():
        x, y = _LEFT + box[across].start * x_scale, top + box[down].start * y_scale
        width, depth = len(box[across]) * x_scale - 2, len(box[down]) * y_scale - 2
        numbers = [core["core"] for core in cores]
        label = ", ".join(map(str, numbers))
        tiles = _wording.counted(cores[0]["tiles"], "tile")
        tip = f"{label}: {_shares.in_words(cores[0], sizes)} in {tiles}"
        parts.append(_box("fault" if faulty & set(numbers) else "tile", x, y, width, depth, tip))
        if width < 7 * len(label):
            label = f"{len(numbers)} cores"
        if width >= 7 * len(label) and depth > 11:
            parts.append(_text(label, x + width / 2, y + depth / 2 + 4, style="inside"))
    return _svg(_WIDE, top + height + 6, "Each core's box of the results", parts)


def _spans(events: Sequence[Mapping[str, Any]], unit: str) -> list[list[int]]:
    """A unit's work as [tile, begin, end], with a tile's back-to-back copies joined."""
    spans: list[list[int]] = []
    for event in sorted((e for e in events if e["unit"] == unit), key=lambda e: e["begin"]):
        if spans and (spans[-1][0], spans[-1][2]) == (event["tile"], event["begin"]):
            spans[-1][2] = event["end"]
        else:
            spans.append([event["tile"], event["begin"], event["end"]])
    return spans


def _window(timeline: Mapping[str, Any], units: Sequence[str]) -> int:
    """The cycles to draw: those of the first results, as far as steps can be told apart."""
    lanes = {unit: _spans(timeline["events"], unit) for unit in units}
    ends = [max((event["end"] for event in timeline["events"]), default=1)]
    for unit, spans in lanes.items():
        most = _MOST_SPANS_IN_LANE if "matrix" in units else _MOST_TILES_IN_TIMELINE
        if len(spans) > most and (unit == "move_out" or "matrix" in units):
            ends.append(spans[most - 1][2])
    return max(min(ends), 1)


def pipeline(report: Report) -> Markup:
    """The slowest core's units over time, with one buffer and with two, on one scale.

    A plan with other counts of buffers comes first.
    """
    timelines, units = report["timelines"], _model.units(report)
    headings = {"single": "Single buffered", "double": "Double buffered"}
    if all(timelines[name]["cycles"] != timelines["planned"]["cycles"] for name in headings):
        headings = {"planned": "As planned", **headings}
    window = _window(timelines["single"], units)
    scale = (_WIDE - _LEFT - 24) / window
    lane = 22
    panel = lane * len(units) + 34
    floor = panel * len(headings)

    parts = []
    for tick in _ticks(window, 8):
        x = _LEFT + tick * scale
        parts += [_line(x, 22, x, floor - 6), _text(f"{tick:,}", x, floor + 10)]
    for place, name in enumerate(headings):
        timeline, top = timelines[name], place * panel
        heading = f"{headings[name]}: {timeline['cycles']:,} cycles"
        if name != "planned" and timeline["cycles"] == timelines["planned"]["cycles"]:
            heading += ", as planned"
        if timeline["cycles"] > window:
            heading += " (the first tiles are shown)"
        parts.append(_text(heading, _LEFT, top + 14, "start", "heading"))
        for row, unit in enumerate(units):
            y, label = top + 24 + row * lane, _UNITS[unit]
            parts.append(_text(label, _LEFT - 8, y + 13, "end"))
            for tile, begin, end in _spans(timeline["events"], unit):
                if begin >= window:
                    break
                x, width = _LEFT + begin * scale, (min(end, window) - begin) * scale
                tip = f"{label}, tile {tile}: cycles {begin:,} to {end:,}"
                parts.append(_box(unit, x, y, width - 1, lane - 4, tip))
                if width > 18:
                    parts.append(_text(str(tile), x + width / 2, y + 13, style="inside"))
    parts.append(_text("Cycles", _LEFT - 20, floor + 10, "end"))
    return _svg(_WIDE, floor + 16, "Modelled pipeline timeline", parts)


def buffers(report: Report, space: str, used: int, room: int) -> Markup:
    """One of a core's memories, from its first byte to its last."""
    scale = (_NARROW - 2) / max(room, used)
    parts = [_box("idle", 1, 1, room * scale, 30)]
    for buffer in (each for each in report["buffers"] if each["space"] == space):
        start, size = buffer["address"], buffer["bytes"] * buffer["depth"]
        tip = f"{buffer['name']}: {buffer['depth']} x {buffer['bytes']:,} bytes at {start:,}"
        style = "fault" if start + size > room else "tile"
        parts.append(_box(style, 1 + start * scale, 1, size * scale - 1, 30, tip))
    parts += [_text("0", 1, 48, "start"), _text(f"{room:,} bytes", 1 + room * scale, 48, "end")]
    return _svg(_NARROW, 54, f"Use of the {space} buffer", parts)


def roofline(report: Report) -> Markup:
    """Speed against arithmetic intensity, both on log scales."""
    limits = report["roofline"]
    bandwidth, peak, ridge = limits["bytes_per_second"], limits["flops_per_second"], limits["ridge"]
    intensity = report["arithmetic_intensity"]
    attainable = min(peak, intensity * bandwidth)
    modelled = None
    if _model.is_timed(report) and _model.is_of_whole_call(report):
        modelled = report["flops"] / report["timelines"]["planned"]["microseconds"] * 1e6

    left = math.floor(math.log10(min(intensity, ridge)) - 0.3)
    right = math.ceil(math.log10(max(intensity, ridge)) + 0.5)
    low = math.floor(math.log10(min(10.0**left * bandwidth, modelled or peak)))
    high = math.log10(peak) + 0.45
    start, end, floor = 84, _NARROW - 24, 220

    def x(value: float) -> float:
        return start + (math.log10(value) - left) / (right - left) * (end - start)

    def y(value: float) -> float:
        return floor - (math.log10(value) - low) / (high - low) * (floor - 8)

    parts = []
    for tick in (10.0**power for power in range(left, right + 1)):
        parts += [_line(x(tick), 8, x(tick), floor), _text(f"{tick:g}", x(tick), floor + 16)]
    for tick in (10.0**power for power in range(low, math.floor(high) + 1)):
        label = _wording.scaled(tick, "FLOP/s")
        parts += [_line(start, y(tick), end, y(tick)), _text(label, start - 8, y(tick) + 4, "end")]
    roof = (
        f"{start},{y(10.0**left * bandwidth):.1f} {x(ridge):.1f},{y(peak):.1f} {end},{y(peak):.1f}"
    )
    at = x(intensity)
    parts += [
        element("polygon.under", points=f"{roof} {end},{floor} {start},{floor}"),
        element("polyline.roof", points=roof),
        _text(_wording.scaled(peak, "FLOP/s"), end - 4, y(peak) - 8, "end"),
        _line(at, y(attainable), at, floor, "drop"),
        element("circle.limit", cx=at, cy=y(attainable), r=5),
        _text(f"limit {_wording.scaled(attainable, 'FLOP/s')}", at + 4, y(attainable) - 11, "end"),
        _text("Arithmetic intensity, FLOP per byte", (start + end) / 2, floor + 34),
    ]
    if modelled:
        label = f"modelled {_wording.scaled(modelled, 'FLOP/s')}"
        parts.append(element("circle.tail", cx=at, cy=y(modelled), r=4))
        # To the right, where the slope of the roof cannot cross it.
        beside, anchor = (at + 9, "start") if at < end - 170 else (end - 4, "end")
        parts.append(_text(label, beside, min(y(modelled) + 20, floor - 4), anchor, "heading"))
    return _svg(_NARROW, floor + 40, "Roofline", parts)
