"""The one call, without data, that a request for an explanation or a plan describes."""

import dataclasses

from opsnn import _planning
from opsnn._definitions import Operator
from opsnn._planning import Call, Plan, Report, Values
from opsnn.cli import _sketch, _wording
from opsnn.cli._errors import UsageError
from opsnn.cli._request import Request


@dataclasses.dataclass(frozen=True)
class Subject:
    op: Operator
    values: Values
    asked: Report  # The keys by which a saved report says what call it was made for.

    def explain(self, plan: Plan) -> Report:
        return _planning.report(self.op, self.values, plan)


def of(request: Request) -> Subject:
    op = request.op
    dtype = request.dtype or ("float32" if "float32" in op.dtypes else op.dtypes[0])
    asked: Report = {"operator": op.name, "shapes": request.shapes, "dtype": dtype}
    if not op.is_update:
        values, operands = _sketch.make(op, request.shapes, dtype, request.texts)
        return Subject(op, values, asked | {"settings": request.texts, "operands": operands})
    if not request.shapes:
        raise UsageError("missing --shape, such as --shape 1000,1000")
    numbers = {param.name: _planning.ANY_NUMBER for param in op.inputs if not param.is_tensor}
    numbers |= {**_planning.defaults(op), **request.settings}
    values = _planning.values_of(Call(op, request.shapes, dtype, numbers))
    return Subject(op, values, asked | {"settings": _wording.json_settings(request.settings)})
