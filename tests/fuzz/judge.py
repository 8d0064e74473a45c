"""Runs a fuzzing program, and holds each call that the library accepts against a reference.

    python tests/fuzz/judge.py PROGRAM [ARGUMENT ...]

The reference is PyTorch in float64, through the oracle table, or an optimizer's float64 formula.
Where that has no answer for a call, it is the same call on dense tensors that share no memory.
"""

import collections
import ctypes
import dataclasses
import json
import os
import resource
import socket
import subprocess
import sys
import warnings

import numpy as np
import torch
from domains import has_oracle, tensors

from opsnn import _definitions, _paths, ops
from opsnn._check import errors, references
from opsnn._table import find
from opsnn._table._memory import name_of, to_torch
from opsnn._table._oracle import Mismatch, expect, members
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


def _at_float64(wanted, operands):
    if any(each.is_floating_point() and each.dtype != torch.float64 for each in operands):
        return dataclasses.replace(wanted, dtype=torch.float32)
    # The oracle has no bits to spare, and its own running sums lose up to an ulp a term.
    return dataclasses.replace(wanted, ulps=wanted.ulps + max(map(torch.numel, operands)))


def _nudged(value):
    if isinstance(value, list):
        return list(map(_nudged, value))
    if not torch.is_tensor(value) or not value.is_floating_point() or value.numel() == 1:
        return value
    return value.double() * (1 + 2**-23 * torch.randn(value.shape, dtype=torch.float64))


def _with_conditioning(wanted, others):
    """The table's samples are well conditioned, and these need not be: rounding an input to float32
    may move a result further than the table allows."""
    moved = torch.stack([(other.value - wanted.value).abs() for other in others]).amax(0) * 2**23
    scale = moved if wanted.scale is None else torch.fmax(moved, wanted.scale)
    return dataclasses.replace(wanted, scale=scale)


def _by_oracle(op, before, after):
    case = find(op)
    sample = [before[param.name] for param in op.inputs]
    try:
        expected = expect(op, case, tuple(sample))
    except Exception as refusal:
        raise NoAnswer from refusal
    if not expected:
        raise NoAnswer
    for name, each in expected.items():
        for i, (wanted, given) in enumerate(zip(each, members(after[name]), strict=False)):
            if given is None:
                continue
            if wanted.value.numel() != given.numel():
                raise Mismatch(f"{name}: expected shape {wanted.value.shape}, given {given.shape}")
            if wanted.value.is_floating_point() and not given.is_floating_point():
                raise NoAnswer  # Cutting toward zero turns the last bit into a whole unit.
            if wanted.dtype == torch.float64 and wanted.ulps:
                wanted = _at_float64(wanted, tensors(*sample, given))
            try:
                wanted.compare(name, given)
            except Mismatch:
                if not wanted.ulps or not given.is_floating_point():
                    raise
                others = [expect(op, case, tuple(map(_nudged, sample)))[name][i] for _ in range(4)]
                _with_conditioning(wanted, others).compare(name, given)


def errors_of_step(op, lead, before, after):
    """As errors.measure. In `p - lr * u(p)` a large decay makes the weight cancel against itself,
    which no derivative shows, so the first `p` is an input of its own."""
    formula = references.reference_for(op)

    def reference(values):
        changes = formula({name: values[name] for name in before})
        if lead in changes:
            changes[lead] = changes[lead] + (values["minuend"] - values[lead])
        return changes

    inputs = before | {"minuend": before[lead]}
    return list(errors.measure(reference, inputs, after, len(before[lead])))


def _by_formula(op, before, after):
    def columns(values, position):
        flat = {}
        for name, value in values.items():
            if isinstance(value, list):
                value = value[min(position, len(value) - 1)] if value else None
            if isinstance(value, torch.Tensor):
                dtype = name_of(value.dtype)
                column = value.double().numpy().reshape(-1)
                form = op.param(name).form
                at = min(position, len(column) - 1) if form == "one_per_position" else 0
                value = column.astype(dtype) if form == "elements" else column[at]
            flat[name] = value
        return flat

    lead = next(param.name for param in op.inputs if param.form == "elements")
    inputs = {param.name: before[param.name] for param in op.inputs}
    for position in range(len(members(before[lead]))):
        try:
            given = columns(after, position)
            found = errors_of_step(op, lead, columns(inputs, position), given)
        except Exception as refusal:
            raise NoAnswer from refusal
        for name, start, expected, ulps in found:
            if ulps.max() > errors.allowed_ulps(given[name].dtype.name):
                worst = int(ulps.argmax())
                actual = given[name][start + worst]
                raise Mismatch(f"{name}: expected {expected[worst]}, given {actual}")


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


def _is_off(switch):
    return not torch.is_tensor(switch) and switch in (False, None)


def _forget_what_is_not_promised(op, call, before, after):
    # A tensor that is switched off may share memory with one that is written.
    for param in (p for p in op.params if p.writes and p.used_if):
        switch = before[param.used_if]
        if _is_off(switch if param.used_if_element is None else switch[param.used_if_element]):
            after[param.name] = None
    # One that is only read in this call changes too, if it is also passed as one that is written.
    written = [p.name for p in op.params if p.writes and after[p.name] is not None]
    for param in (p for p in op.params if p.written_if):
        others = (name for name in written if name != param.name)
        shared = any(_share_memory(call, param.name, name) for name in others)
        if shared and _is_off(before[param.written_if]):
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
    by_formula = op.name in references.BUILT_IN
    # Float32 overflows where float64 does not, so only exact operators have one right answer.
    if call["wild"] and (by_formula or not find(op).native):
        return "none: extreme values"
    ways = {"float64": _by_formula if by_formula else _by_oracle} if has_oracle(op, before) else {}
    ways["dense call"] = _by_dense_call
    for name, compare in ways.items():
        try:
            compare(op, before, after)
        except NoAnswer as failure:
            if name == "float64" and failure.__cause__:
                ORACLE_FAILURES[op.name].append(repr(failure.__cause__))
            continue
        if name == "float64":
            CONFIRMED.add(op.name)
        return name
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
