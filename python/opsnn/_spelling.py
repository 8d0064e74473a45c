"""Suggestions for misspelt names."""

import difflib
from collections.abc import Mapping


def suggestion(given: str, names: Mapping[str, str]) -> str | None:
    """`names` has each name under the spelling to compare with. None if no name is near."""
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"did you mean {names[nearest[0]]}?" if nearest else None
