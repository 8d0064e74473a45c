"""Numbers keep their values on the way into the command and out of it."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from opsnn.cli import main

ODD = 2**53 + 1


def values(command, *words):
    return command.json("run", *words)["results"][0]["first_values"]


def test_an_index_is_printed_in_full(command):
    np.save("x.npy", np.arange(1234568, dtype=np.float32))
    assert " 1234567 " in command.text("run", "ArgMax", "x.npy", "dim=0")
    assert " 1234567 " in command.text("run", "Amax", "dims=0", "x.npy")


@pytest.mark.parametrize("text", [str(ODD), f"{ODD:_}", f"000000{ODD}", "y.npy"])
@pytest.mark.parametrize("operator", ["Adds", "Add"])
def test_integers_are_exact(command, operator, text):
    np.save("x.npy", np.int64([0, -2 * ODD]))
    np.save("y.npy", np.int64(ODD))
    words = (operator, "x.npy", f"y={text}")
    assert values(command, *words) == [ODD, -ODD]
    assert f" {ODD} -{ODD} " in command.text("run", *words)


@pytest.mark.parametrize("operator", ["Adds", "Add"])
def test_an_integer_beyond_int64_is_not_taken_for_a_float(command, operator):
    np.save("x.npy", np.int64([0]))
    refusal = command.error("run", operator, "x.npy", f"y={2**63 + 1}")
    assert f"y: expected a number that fits int64, given {2**63 + 1}" in refusal


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_floats_in_json_are_those_of_the_tensor(command, dtype):
    x = np.array([0.1, 1 / 3, 1e-30, 3e38]).astype(dtype)
    np.save("x.npy", x)
    assert values(command, "Neg", "x.npy") == [-float(value) for value in x]


def test_settings_are_reported_as_given(command):
    words = ("explain", "FusedAdam", "--shape", "9", f"stateSteps={ODD}", "lr=0.1234567890123456")
    assert command.json(*words)["settings"] == {"stateSteps": ODD, "lr": 0.1234567890123456}
    assert f"stateSteps={ODD} lr=0.1234567890123456" in command.text(*words)


def test_a_count_that_json_has_rounded_is_refused(command):
    Path("plan.json").write_text(f'{{"totalLength": {ODD}.0}}')
    assert "is too large" in command.error("explain", "FusedAdam", "--plan", "plan.json")


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_adamw_on_16_bits_takes_the_true_step_or_none(command, capsys, dtype, in_file):
    numbers = {"beta1Power": 1.0, "beta2Power": 1.0, "lr": 0.125, "weightDecay": 0.0}
    numbers |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
    one, zero = np.ones(2, dtype), np.zeros(2, dtype)
    np.savez("s.npz", var=one, m=zero, v=zero, grad=one, **numbers if in_file else {})
    before = Path("s.npz").read_bytes()
    words = [] if in_file else [f"{name}={value}" for name, value in numbers.items()]
    if main(["run", "ApplyAdamW", "s.npz", *words, "--in-place"]) == 0:
        with np.load("s.npz") as after:
            found = [float(after[name].view(dtype)[0]) for name in ("var", "m", "v")]
        assert found == pytest.approx([0.875, 0.1, 0.001], rel=2**-8)
    else:
        assert "beta2: expected a number that" in capsys.readouterr().err
        assert Path("s.npz").read_bytes() == before


def test_a_decay_rate_for_each_element_may_not_round_to_one(command):
    np.save("g.npy", np.ones(2, ml_dtypes.bfloat16))
    words = [f"input{n}=1" for n in range(1, 5)] + [f"mul{n}_x=0.5" for n in (0, 1, 3, 4)]
    words += ["input0=g.npy", "add2_y=1", "mul2_x=0.999"]
    refusal = command.error("run", "AdamApplyOneWithDecay", *words)
    assert "mul2_x: 0.999 would become 1 in bfloat16" in refusal


def test_a_factor_is_not_rounded_to_the_lists_dtype(command):
    np.save("x.npy", np.float16([60000]))
    assert values(command, "ForeachMulScalar", "xs=x.npy", "s=1e-9") == [float(np.float16(6e-5))]
