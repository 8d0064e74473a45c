"""Runs a fuzzing program, and holds each call that the library accepts against a reference.

    python tests/fuzz/judge.py PROGRAM [ARGUMENT ...]

The reference is that of `opsnn check`: PyTorch in float64, or an optimizer's float64 formula.
Where that has no answer for a call, it is the same call on dense tensors that share no memory.
"""

import collections
import contextlib
import ctypes
import dataclasses
import json
import os
import resource
import socket
import subprocess
import sys
import warnings

os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # ATen warns of many odd calls.

import numpy as np
import torch
from domains import has_oracle

from opsnn import _definitions, _paths, ops
from opsnn._check import errors, oracle, table
from opsnn._check.oracle import is_on, members, tensors, to_numpy, to_torch
from opsnn._check.trial import Outcome
from opsnn.ops._function import python_name

OPERATORS = {op.name: op for op in _definitions.all_operators()}

LIBRARY = ctypes.CDLL(str(_paths.root() / "lib/libopsnn.so"))

# PyTorch wants a number where the library takes an empty array.
WHEN_EMPTY = {"padding": [0], "pads": [0], "dilation": [1]}

# An oracle may refuse some calls, but one that never answers is broken.
ORACLE_FAILURES = collections.defaultdict(list)
CONFIRMED = set()


class NoAnswer(Exception):
    pass


class Mismatch(Exception):
    pass


def _array(view, buffers):
    dtype = np.dtype(view["dtype"])
    if view["buffer"] is None or 0 in view["shape"]:
        return np.zeros(view["shape"], dtype)
    strides = [stride * dtype.itemsize for stride in view["strides"]]
    array = np.ndarray(view["shape"], dtype, buffers[view["buffer"]], view["byte"], strides)
    return array.view(np.uint8) != 0 if dtype.kind == "b" else array


def _value(param, given, buffers):
    """As opsnn.ops takes it."""
    if given is None:
        return None
    integers = given.get("integers", [])
    numbers = [float(text) for text in given.get("numbers", [])]
    if "int" in given.get("dtype", ""):
        numbers = [int(number) for number in numbers]
    each = [to_torch(_array(view, buffers)) for view in given.get("views", [])] or numbers
    match param.kind:
        case "tensor" | "scalar" | "double":
            return each[0]
        case "tensor_list" | "scalar_list":
            return each
        case "bool":
            return integers[0] != 0
        case "bool_array":
            return [flag != 0 for flag in integers]
        case "int":
            return integers[0]
        case "int_array":
            return integers or WHEN_EMPTY.get(param.name, [])
        case "string":
            return param.choices[integers[0]]
    return getattr(torch, given["dtype"], None)


def _examine(op, comparisons):
    outcome = Outcome()
    try:
        outcome.examine({}, comparisons)
    except (Mismatch, NoAnswer):
        raise
    except Exception as refusal:
        ORACLE_FAILURES[op.name].append(repr(refusal))
        raise NoAnswer from refusal
    if outcome.failure:
        raise Mismatch(outcome.failure.message)
    CONFIRMED.add(op.name)


def _by_oracle(op, before, after):
    sample = tuple(before[param.name] for param in op.inputs)
    if not (expected := oracle.expect(op, table.find(op), sample, rounded=True)):
        raise NoAnswer
    for name, each in expected.items():
        for i, (wanted, given) in enumerate(zip(each, tensors(after[name]), strict=False)):
            if wanted.value.numel() != given.numel():
                raise Mismatch(f"{name}: expected shape {wanted.value.shape}, given {given.shape}")
            if wanted.value.is_floating_point() and not given.is_floating_point():
                raise NoAnswer  # Cutting toward zero turns the last bit into a whole unit.
            if wanted.dtype == torch.float64 and wanted.ulps:
                operands = (*sample, given)
                narrow = any(t.is_floating_point() and t.itemsize < 8 for t in tensors(*operands))
                ulps = wanted.ulps + (0 if narrow else oracle.lost_in_sums(operands))
                dtype = torch.float32 if narrow else torch.float64
                wanted = dataclasses.replace(wanted, ulps=ulps, dtype=dtype)
            yield wanted.compare(name, i, given)


def measure_step(formula, before, after, length):
    """As errors.measure. In `p - lr * u(p)` a large decay makes the weight cancel against itself,
    which no derivative shows, so the first `p` is an input of its own."""
    lead = next(name for name, value in before.items() if np.ndim(value) == 1)

    def reference(values):
        changes = formula({name: values[name] for name in before})
        if lead in changes:
            changes[lead] = changes[lead] + (values["minuend"] - values[lead])
        return changes

    return errors.measure(reference, before | {"minuend": before[lead]}, after, length)


def _by_formula(op, before, after):
    def arrays(params, values):
        return {
            p.name: list(map(to_numpy, tensors(values[p.name]))) if p.is_tensor else values[p.name]
            for p in params
        }

    yield from errors.compare(op, arrays(op.inputs, before), arrays(op.params, after), measure_step)


def _by_dense_call(op, before, after):
    LIBRARY.aclFinalize()
    LIBRARY.aclInit(None)  # Reads the program's settings.
    try:
        getattr(ops, op.name)(
            *(before[param.name] for param in op.inputs),
            **{
                python_name(p): False if before[p.name] is None else before[p.name]
                for p in op.outputs
            },
        )
    except (ValueError, TypeError) as refusal:
        raise NoAnswer from refusal
    for param in op.params:
        if not param.writes or after[param.name] is None:
            continue
        for wanted, given in zip(
            members(before[param.name]), members(after[param.name]), strict=True
        ):
            relative = absolute = 0
            if wanted.is_floating_point() and wanted.numel():
                # Strides decide the order of a sum, whose terms are of about 1.
                relative = torch.finfo(wanted.dtype).eps
                absolute = 2**-20 + 2**-16 * wanted.double().nan_to_num(0, 0, 0).abs().max().item()
            same = torch.isclose(
                given.double(), wanted.double(), relative, absolute, equal_nan=True
            )
            if not same.all():
                where = tuple((~same).nonzero()[0].tolist())
                raise Mismatch(
                    f"{param.name}{list(where)}: {wanted[where]} if dense, given {given[where]}"
                )


def _share_memory(call, *names):
    arguments = (call["arguments"][name] or {} for name in names)
    buffers = [view["buffer"] for argument in arguments for view in argument.get("views", [])]
    return len(set(buffers)) < len(buffers)


def _forget_what_is_not_promised(op, call, before, after):
    # A tensor that is switched off may share memory with one that is written.
    for param in op.params:
        if param.writes and not is_on(param.used_if, param.used_if_element, before):
            after[param.name] = None
    # One that is only read in this call changes too, if it is also passed as one that is written.
    written = [p.name for p in op.params if p.writes and after[p.name] is not None]
    for param in (p for p in op.params if p.written_if):
        others = (name for name in written if name != param.name)
        shared = any(_share_memory(call, param.name, name) for name in others)
        if shared and not is_on(param.written_if, None, before):
            after[param.name] = None
    if op.name == "GroupNorm" and _share_memory(call, "mean", "rstd"):
        after["mean"] = after["rstd"] = None  # As llama.cpp passes them. It reads neither.
    if op.name == "CrossEntropyLoss" and not (before["zScale"] or before["wantZ"]):
        for name in ("zLoss", "lse"):
            if after[name] is not None and after[name].numel() == 0:
                after[name] = None  # An empty one stands for one that is not wanted.


def judge(call, old, new):
    """Returns the name of the reference that agreed, or raises Mismatch."""
    op = OPERATORS[call["operator"]]
    before, after = (
        {p.name: _value(p, call["arguments"][p.name], buffers) for p in op.params}
        for buffers in (old, new)
    )
    _forget_what_is_not_promised(op, call, before, after)
    # Float32 overflows where float64 does not, so only exact operators have one right answer.
    if call["wild"] and (op.is_update or not table.find(op).native):
        return "none: extreme values"
    with contextlib.suppress(NoAnswer):
        if has_oracle(op, before):
            _examine(op, (_by_formula if op.is_update else _by_oracle)(op, before, after))
            return "float64"
    with contextlib.suppress(NoAnswer):
        _by_dense_call(op, before, after)
        return "dense call"
    return "none: Python cannot make the call"


def main(command):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    ours, theirs = socket.socketpair()
    environment = os.environ | {"OPSNN_TEST_JUDGE": str(theirs.fileno())}
    program = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
    theirs.close()
    # An oracle that expands a small tensor by an extreme size must fail, and so have no answer.
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    tally = collections.Counter()
    with ours, ours.makefile("rb") as questions:
        for line in questions:
            os.environ["OPSNN_ISA"], os.environ["OPSNN_DISABLE"] = line.decode()[:-1].split(" ")
            call = json.loads(next(questions))
            old, new = ([questions.read(size) for size in call["buffers"]] for _ in range(2))
            try:
                tally[judge(call, old, new)] += 1
                answer = ""
            except Mismatch as mismatch:
                answer = str(mismatch).replace("\n", " ")[:2000]
            ours.sendall(answer.encode() + b"\n")
    print("calls that ran, by reference:", json.dumps(tally))
    broken = {
        name: failures[0]
        for name, failures in ORACLE_FAILURES.items()
        if name not in CONFIRMED and len(failures) >= 10
    }
    if broken:
        print("oracles that never answered:", broken)
    return program.wait() or bool(broken) or not tally["float64"]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
