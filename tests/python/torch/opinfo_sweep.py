"""Every ATen call that an OpInfo entry makes, forward and backward, as a graph for our back end.

Tracing takes a hundred times as long as a sample does. So the samples run eagerly, and each call is
compiled alone and compared with ATen on the same arguments.

Usage: opinfo_sweep.py [--most N] [--dtypes float32,int64] [REGEX for the entries' names ...]
"""

import argparse
import collections
import dataclasses
import functools
import operator
import re
import sys
import types
import warnings

import torch
from opinfo import assert_as_good_as_eager, infos, tensors_in, widened
from opinfo_answers import (
    COMPARED,
    CRASH_IN_16_BITS,
    LACKING,
    LACKING_ENTRIES,
    LEFT_TO_ATEN,
    draws_seed,
    is_free,
)
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from opsnn._torch import decompositions, lowering, tally
from opsnn._torch.aliasing import is_view
from opsnn._torch.program import Program

aten = torch.ops.aten
DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.bool)
_MOST_PROGRAMS = 2000


@dataclasses.dataclass
class Findings:
    """Each fault is (what went wrong, overload, why), with the calls that showed it."""

    calls: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    faults: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))

    def unexpected(self):
        return [
            (what, overload, why)
            for what, overload, why in self.faults
            if what != "IN ATEN" or not LEFT_TO_ATEN.search(f"{overload}: {why}")
        ]

    def __str__(self):
        lines = [
            f"{what} {overload} x{len(calls)}: {why}\n    {calls[0]}"
            for (what, overload, why), calls in sorted(self.faults.items())
        ]
        failed = sum(map(len, self.faults.values()))
        total = f"{self.calls.total():,} calls of {len(self.calls)} overloads, {failed:,} at fault"
        return "\n".join([*lines, total])


def _mapped(function, nest):
    return map_aggregate(nest, lambda x: function(x) if isinstance(x, torch.Tensor) else x)


def _tensors(nest):
    found = []
    _mapped(found.append, nest)
    return found


def _spelt(call):
    return repr(_mapped(lambda x: f"{str(x.dtype)[6:]}{[*x.shape]}/{[*x.stride()]}", call))


def _compiled(overload, args, kwargs, expected):
    """The graph that AOTAutograd would make of this call alone."""
    graph = torch.fx.Graph()

    def traced(node, value):
        node.meta["val"] = value
        return node

    def members(node, value):
        if not isinstance(value, list | tuple):
            return [node] if isinstance(value, torch.Tensor) else []
        picked = (
            members(traced(graph.call_function(operator.getitem, (node, k)), each), each)
            for k, each in enumerate(value)
        )
        return [member for each in picked for member in each]

    given = _mapped(lambda x: traced(graph.placeholder("x"), x), (args, kwargs))
    graph.output(members(traced(graph.call_function(overload, *given), expected), expected))
    return Program(types.SimpleNamespace(graph=graph), "inference")


@functools.cache
def functional_of(overload):
    """What tracing puts in the place of an overload that writes its arguments."""
    name, variant = overload.__name__.split(".")
    if found := getattr(getattr(aten, f"{name.rstrip('_')}_functional", None), variant, None):
        return found
    return lowering._functional(overload) if name.endswith("_") else None


def _in_aten(overload, args, kwargs):
    if overload.overloadpacket in CRASH_IN_16_BITS and args[0].itemsize == 2:
        wide = overload(*_mapped(torch.Tensor.float, args), **kwargs)
        return _mapped(lambda x: x.to(args[0].dtype), wide)
    return overload(*args, **kwargs)


def _assert_alike(overload, args, kwargs, ours, theirs):
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs], "shapes"
    if torch.Tag.nondeterministic_seeded in overload.tags or "empty" in overload.__name__:
        return
    # The gradient of sgn has no memory, and reading it here would crash.
    theirs = [torch.zeros(x.shape, dtype=x.dtype) if x._is_zerotensor() else x for x in theirs]
    if all(map(torch.equal, ours, theirs)):
        return
    compared = COMPARED.get(overload.overloadpacket, lambda arguments, results: results)

    def meaning(results, args=args):
        return compared(lowering.all_arguments(overload, args, kwargs), results)

    @functools.cache
    def exact():
        wide, options = widened((args, kwargs))
        if getattr(options.get("dtype"), "is_floating_point", False):
            options = options | {"dtype": torch.float64}
        return meaning(tensors_in(overload(*wide, **options)), wide)

    assert_as_good_as_eager(meaning(ours), meaning(theirs), exact)


class Comparing(TorchDispatchMode):
    def __init__(self, findings):
        super().__init__()
        self.entry, self._findings, self._programs = "", findings, {}

    def __torch_dispatch__(self, overload, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if is_view(overload) or is_free(overload) or draws_seed(overload, args):
            return overload(*args, **kwargs)
        if overload.overloadpacket in LACKING:
            return overload(*args, **kwargs)
        if overload is aten.clone.default and args[0].is_conj():  # As rewrites.py has it.
            return self.__torch_dispatch__(aten._conj_physical.default, (), (aten._conj(args[0]),))
        if overload._schema.is_mutable:
            if functional := functional_of(overload):
                self.__torch_dispatch__(functional, (), args, kwargs)
            return overload(*args, **kwargs)
        if overload._can_decompose() and not lowering.can_lower(overload):
            with self, enable_python_dispatcher():  # A decomposition called it, below autograd.
                return overload.decompose(*args, **kwargs)
        if parts := decompositions.table().get(overload):
            with self, enable_python_dispatcher():
                result = parts(*args, **kwargs)
            if result is not NotImplemented:
                expected = overload(*args, **kwargs)
                self._judge(overload, args, kwargs, expected, lambda: tensors_in(result))
                return expected
        expected = _in_aten(overload, args, kwargs)
        self._judge(
            overload, args, kwargs, expected, lambda: self._run(overload, args, kwargs, expected)
        )
        return expected

    def _judge(self, overload, args, kwargs, expected, run):
        self._findings.calls[overload] += 1
        what = "FAILED"
        try:
            ours = run()
            what = "IN ATEN" if isinstance(ours, str) else "WRONG"
            assert not isinstance(ours, str), ours
            _assert_alike(overload, args, kwargs, ours, _tensors(expected))
        except Exception as error:
            why = re.sub(r"-?\d[\d.e+, -]*", "#", str(error).partition("\n")[0][:160])
            call = f"{self.entry}: {_spelt((args, kwargs))[:400]} {str(error)[:300]}"
            self._findings.faults[what, str(overload), why].append(" ".join(call.split()))

    def _run(self, overload, args, kwargs, expected):
        """Our results, or why ATen made them."""
        key = overload, _spelt((args, kwargs, expected))
        if len(self._programs) > _MOST_PROGRAMS:
            self._programs.clear()
        if key not in self._programs:
            tally._tallies.clear()
            program = _compiled(overload, args, kwargs, expected)
            results = program(_tensors((args, kwargs)))
            reasons = [each._reason for each in tally._tallies if each.runs and each._reason]
            self._programs[key] = reasons[0] if reasons else program
            return reasons[0] if reasons else list(results)
        known = self._programs[key]
        return known if isinstance(known, str) else list(known(_tensors((args, kwargs))))


def _tracked(x):
    return x.detach().requires_grad_() if torch.is_tensor(x) and x.is_floating_point() else x


def _samples(info, dtype, most):
    """The reference inputs, which begin with the samples. With `most`, some spread over them."""
    tracked = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    make = info.reference_inputs if most is None or most > 8 else info.sample_inputs
    try:
        samples = list(make("cpu", dtype, requires_grad=tracked))
    except (ValueError, RuntimeError):  # Some would have integers require gradients too.
        samples = [each.transform(_tracked) for each in make("cpu", dtype)]
    if most is not None and len(samples) > most:
        samples = [samples[(2 * k + 1) * len(samples) // (2 * most)] for k in range(most)]
    return [*samples, *(sample.noncontiguous() for sample in samples)]


def _forward_and_backward(info, sample):
    given = (sample.input, *sample.args)
    results = [x for x in tensors_in(info.op(*given, **sample.kwargs)) if x.requires_grad]
    leaves = [x for x in tensors_in((given, sample.kwargs)) if x.requires_grad]
    if results and leaves:
        with torch._C._DisableTorchDispatch():
            weights = [torch.rand(x.shape).add_(0.25).to(x.dtype) for x in results]
        torch.autograd.grad(results, leaves, weights, allow_unused=True)


def entries():
    """Those that opsnn is meant to cover."""
    return [name for name in infos() if not LACKING_ENTRIES.fullmatch(name)]


def sweep(names, dtypes=DTYPES, most=None):
    findings = Findings()
    comparing = Comparing(findings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in names:
            info, comparing.entry = infos()[name], name
            for dtype in (each for each in dtypes if each in info.supported_dtypes("cpu")):
                for sample in _samples(info, dtype, most):
                    try:
                        with comparing, enable_python_dispatcher():
                            _forward_and_backward(info, sample)
                    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
                        findings.calls["samples that torch refuses"] += 1
    return findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[".*"])
    parser.add_argument("--most", type=int)
    parser.add_argument("--dtypes", default=",".join(str(each)[6:] for each in DTYPES))
    options = parser.parse_args()
    torch.set_num_threads(1)
    names = [n for n in entries() if any(re.fullmatch(each, n) for each in options.patterns)]
    dtypes = [getattr(torch, name) for name in options.dtypes.split(",")]
    findings = sweep(names, dtypes, options.most)
    print(f"{findings}, in {len(names)} entries")
    return bool(findings.unexpected())


if __name__ == "__main__":
    sys.exit(main())
