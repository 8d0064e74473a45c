"""The public Python names, signatures and flags are those in signatures.txt."""

import argparse
import dataclasses
import inspect
from pathlib import Path

import pytest
import torch

import opsnn.optim
from opsnn import _definitions, cli, ops

RECORD = Path(__file__).with_name("signatures.txt")


def written(parameters):
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare))


def parameters_of(function):
    return list(inspect.signature(function).parameters.values())


def optimizers():
    """What torch's classes have varies with its version, so only our additions are recorded."""
    for name in opsnn.optim.__all__:
        ours, theirs = getattr(opsnn.optim, name), getattr(torch.optim, name, None)
        parameters, base = parameters_of(ours), ""
        if theirs:
            inherited = parameters_of(theirs)
            assert issubclass(ours, theirs) and parameters[: len(inherited)] == inherited
            parameters, base = parameters[len(inherited) :], f"torch.optim.{name} + "
        yield f"optim.{name}: {base}{written(parameters)}"
        if not dataclasses.is_dataclass(ours):
            own = [each for each in ours.__mro__ if each.__module__.startswith("opsnn.")]
            members = {key for each in own for key in vars(each) if not key.startswith("_")}
            described = [
                key + written(parameters_of(value)[1:]) if callable(value) else key
                for key, value in ((key, getattr(ours, key)) for key in sorted(members))
            ]
            yield f"optim.{name} has: {', '.join(described)}"


def operators():
    plugins = {operator.name for operator in _definitions.all_operators() if operator.plugin}
    for name in dir(ops):
        if not name.startswith("_") and name not in plugins:
            yield f"ops.{name}{written(parameters_of(getattr(ops, name)))}"


def commands(parser_of):
    for name in cli._COMMANDS:
        for action in parser_of(name)._actions:
            facts = [", ".join(action.option_strings) or action.dest]
            if action.nargs is not None:
                facts.append(f"nargs={action.nargs}")
            if action.choices:
                facts.append(f"choices={','.join(action.choices)}")
            if action.default not in (None, False, [], argparse.SUPPRESS):
                facts.append(f"default={action.default}")
            if action.option_strings and action.required:
                facts.append("required")
            yield f"opsnn {name} {' '.join(facts)}"


def test_signatures_are_as_recorded(parser_of, pytestconfig):
    lines = [*optimizers(), *operators(), *commands(parser_of)]
    if pytestconfig.getoption("--update-signatures"):
        RECORD.write_text("".join(f"{line}\n" for line in lines))
        pytest.skip(f"rewrote {RECORD.name}")
    recorded = RECORD.read_text().splitlines()
    assert lines == recorded, "\n".join(
        [
            *(f"gone or changed: {line}" for line in recorded if line not in lines),
            *(f"new: {line}" for line in lines if line not in recorded),
            "If that is meant: pytest tests/python/test_signatures.py --update-signatures",
        ]
    )
