"""Every registered operator, on NumPy arrays, torch tensors or any DLPack array, with no copy.

    var, accum, update = opsnn.ops.ApplyAdadelta(var, accum, update, 1.0, 0.9, 1e-6, grad)

`names()` lists the operators, and `help()` on one shows its formula and parameters.
"""

import typing as _typing

from opsnn import _definitions
from opsnn.ops import _function, _plugin_function


def names() -> list[str]:
    """The names of the operators registered at this moment."""
    return [operator.name for operator in _definitions.all_operators()]


def register_with_torch() -> None:
    """Defines the optimizer operators as `torch.ops.opsnn.<name>`, for use in `torch.compile`.

    Call it outside the compiled code. Calling it again adds the operators registered since.
    """
    from opsnn.ops import _custom_ops

    _custom_ops.register()


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    if name.startswith("_"):
        raise AttributeError(f"module 'opsnn.ops' has no attribute {name!r}")
    _definitions.all_operators()  # A bad setting is reported as such, not as a missing name.
    try:
        operator = _definitions.find(name)
    except ValueError as error:
        raise AttributeError(f"opsnn.ops: {error}") from None
    make = _plugin_function.make if operator.plugin else _function.make
    function = globals()[name] = make(operator)
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *names()})
