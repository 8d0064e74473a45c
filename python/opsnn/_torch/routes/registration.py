"""Puts the routes into torch's dispatcher, beneath autograd and autocast, and takes them out."""

import collections
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opsnn import _native, _report
from opsnn._torch.routes import planning, results

Key = torch._C.DispatchKey

_library: torch.library.Library | None = None
_routes: dict[Any, _native.Route] = {}
# Torch frees a kernel that is taken out, though another thread may be waiting in it for the GIL.
_recent_kernels: collections.deque[Any] = collections.deque(maxlen=4096)


def install() -> None:
    global _library
    _library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for overload in results.ROUTED:
            if overload not in _routes:
                _routes[overload] = _new_route(overload)
            _library.impl(overload, _routes[overload], "CPU", allow_override=True)
            _recent_kernels.append(torch.library.get_kernel(overload, "CPU"))


def remove() -> None:
    global _library
    if _library is not None:
        _library._destroy()
    _library = None


def forget_plans() -> None:
    for route in _routes.values():
        route.forget_plans()


def _new_route(overload: Any) -> _native.Route:
    reader = _native.TorchReader(torch, torch.Tensor.__dlpack_c_exchange_api__)
    planner = functools.partial(planning.plan, overload)
    return _native.Route(torch, reader, planner, _atens_kernel(overload))


def _atens_kernel(overload: Any) -> Callable[..., Any]:
    """A kernel from `get_kernel` holds the GIL while it runs, so it is the last resort.

    Most operators have a kernel for all devices, which a call without keys reaches. It is either
    the CPU's own, or it makes the results and passes them to the CPU's `out=` form.
    """
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    if has(Key.CompositeExplicitAutogradNonFunctional) or not has(Key.CPU):
        no_keys = torch._C.DispatchKeySet(Key.Undefined)
        return functools.partial(overload._handle.redispatch_boxed, no_keys)
    kernel = torch.library.get_kernel(overload, "CPU")
    return functools.partial(kernel.call_boxed, torch._C.DispatchKeySet(Key.CPU))


def _rows(reset: bool) -> Iterator[_report.Row]:
    for overload, route in list(_routes.items()):
        name = str(overload).removesuffix(".default")
        for reason, calls, seconds in route.tallies(reset):
            yield _report.Row("eager", name, reason or None, calls, seconds)


_report.sources.append(_rows)
