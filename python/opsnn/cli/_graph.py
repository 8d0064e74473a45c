"""Draws a composite's graph as lines of assignments, before and after the passes."""

from collections.abc import Iterator

from opsnn._planning import Report

_MOST_NODES = 200


def _name(graph: Report, buffer: int) -> str:
    return str(graph["buffers"][buffer]["name"] or f"t{buffer}")


def _computation(graph: Report, node: Report) -> str:
    steps = " > ".join(node["program"])
    operator = node["operator"] + (f"[{steps}]" if steps else "")
    return f"{operator}({', '.join(dict.fromkeys(_name(graph, b) for b in node['reads']))})"


def _rows(graph: Report, nodes: list[Report]) -> Iterator[list[str]]:
    for node in nodes[:_MOST_NODES]:
        written = {_name(graph, b): graph["buffers"][b] for b in node["writes"]}
        kinds = (f"{buffer['dtype']} {buffer['shape']}" for buffer in written.values())
        line = f"{', '.join(written)} = {_computation(graph, node)}"
        yield [line, ", ".join(kinds), node.get("kernel", "")]
    if len(nodes) > _MOST_NODES:
        yield [f"... and {len(nodes) - _MOST_NODES:,} more", "", ""]


def tables(report: Report) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Headers and rows: the nodes before, the passes, and the nodes after."""
    if (graph := report.get("graph")) is None:
        return
    yield ["Before the passes", "Result"], [row[:2] for row in _rows(graph, graph["before"])]
    yield ["Pass", "Nodes left"], [[each["name"], str(each["nodes"])] for each in graph["passes"]]
    title = f"After the passes, in an arena of {graph['arena_bytes']:,} bytes"
    yield [title, "Result", "Kernel"], list(_rows(graph, graph["after"]))
