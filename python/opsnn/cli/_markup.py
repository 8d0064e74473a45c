"""HTML and SVG in which every piece of text is escaped unless it was built here."""

import html
from collections.abc import Iterable


class Markup(str):
    """Text that is already markup."""


Child = str | Iterable["Child"]


def _flatten(child: Child) -> str:
    if isinstance(child, Markup):
        return child
    return html.escape(child) if isinstance(child, str) else "".join(map(_flatten, child))


def element(name: str, /, *children: Child, **attributes: str | float) -> Markup:
    """`name` may end in classes, as in "rect.tile.tail". In attributes, _ stands for -."""
    tag, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    pairs = "".join(
        f' {key.replace("_", "-")}="{html.escape(v) if isinstance(v, str) else round(v, 2)}"'
        for key, v in attributes.items()
    )
    return Markup(f"<{tag}{pairs}>{_flatten(children)}</{tag}>")
