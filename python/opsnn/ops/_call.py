"""Plans a call without running it. The extension binds its arguments as it does to run one."""

import json
from collections.abc import Mapping
from typing import Any

from opsnn import _native
from opsnn._definitions import Operator

# An entry for each parameter. None leaves an optional input out, and has an output allocated.
# False leaves an optional output out.
Values = dict[str, Any]

# The dtype and shape of each tensor of the outputs that a call would allocate.
infer = _native.infer


def explain(operator: Operator, values: Values, plan: Mapping[str, int]) -> dict[str, Any]:
    """The report of opsnnExplain."""
    report: dict[str, Any] = json.loads(_native.explain(operator, values, dict(plan)))
    return report
