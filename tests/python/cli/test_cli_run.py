"""`opsnn run` gets the right values from, and to, every form of file."""

import unicodedata
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from opsnn import _definitions, ops
from opsnn._check import references

ADADELTA = ["run", "ApplyAdadelta", "lr=0.5", "rho=0.5", "epsilon=0.25"]
FRESH_ADAM = ["run", "FusedAdam", "expAvgs=0", "expAvgSqs=0", "stateSteps=0", "lr=0.25"]
STATE = {
    name: np.random.default_rng(seed).uniform(0.5, 2, (3, 5)).astype(np.float32)
    for seed, name in enumerate(["var", "accum", "accumUpdate", "grad"])
}


def adadelta(**tensors):
    values = {name: np.asarray(x, np.float64) for name, x in tensors.items()}
    reference = references.reference_for(_definitions.find("ApplyAdadelta"))
    return reference(values | {"lr": 0.5, "rho": 0.5, "epsilon": 0.25})


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6, err_msg=name)


def read(path):
    if str(path).endswith(".safetensors"):
        return load_file(path)
    with np.load(path) as archive:
        return dict(archive)


def save(path, tensors, how=np.savez):
    with open(path, "wb") as file:
        how(file, **tensors)
    return [path]


def each(change):
    return {name: change(array) for name, array in STATE.items()}


def as_npy_files(tensors, pattern, named):
    for name, array in tensors.items():
        np.save(pattern.format(name), array)
    return [(f"{name}=" if named else "") + pattern.format(name) for name in tensors]


def as_safetensors(path, tensors):
    save_file(tensors, path)
    return path


FORMS = {
    "npz": lambda: save("s.npz", STATE),
    "compressed": lambda: save("s.npz", STATE, np.savez_compressed),
    "fortran": lambda: save("s.npz", each(np.asfortranarray)),
    "one-fortran": lambda: save("s.npz", STATE | {"grad": np.asfortranarray(STATE["grad"])}),
    "big-endian": lambda: save("s.npz", each(lambda array: array.astype(">f4"))),
    "upper-case": lambda: save("S.NPZ", {name.upper(): a for name, a in STATE.items()}),
    "snake-case": lambda: save("s.npz", {n.replace("U", "_u"): a for n, a in STATE.items()}),
    "no-extension": lambda: save("state", STATE),
    "awkward-path": lambda: save("lr=1: mon état [bold].npz", STATE),
    "npy-by-name": lambda: as_npy_files(STATE, "{}.npy", named=False),
    "npy": lambda: as_npy_files(each(lambda a: a.astype(">f4", "F")), "é =:{}.npy", named=True),
    "safetensors": lambda: [as_safetensors("é s.safetensors", STATE)],
    "chosen": lambda: [
        f"{name}={as_safetensors('a:b.safetensors', {f'É:{n}': a for n, a in STATE.items()})}:"
        + unicodedata.normalize("NFD", f"é:{name}")
        for name in STATE
    ],
    "overridden": lambda: [
        *save("s.npz", STATE | {"grad": -STATE["grad"], "lr": 9}),
        *as_npy_files({"grad": STATE["grad"]}, "new {}.npy", named=True),
    ],
}


@pytest.mark.parametrize("output", ["résultat 1.npz", "résultat 1.safetensors"])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_input(command, form, output):
    words = FORMS[form]()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command.text(*ADADELTA, "-o", output, *words)
    assert_close(read(output), adadelta(**STATE))
    assert all(path.read_bytes() == data for path, data in before.items())
    assert len(list(Path().iterdir())) == len(before) + 1


def test_numbers_from_a_file_and_chosen_outputs(command):
    save("s.npz", STATE | {"lr": 0.5, "rho": np.float32([0.5]), "epsilon": 0.25, "[/b]\n": 1})
    words = ["run", "applyadadelta", "s.npz", "-o", "var_out=[b]v.npy", "-o", "accumOut=a.npy"]
    shown = command.text(*words)
    assert "[b]v.npy" in shown
    assert "s.npz:[/b]\\n" in shown
    assert command.json(*words)["ignored"] == ["s.npz:[/b]\n"]
    expected = adadelta(**STATE)
    np.testing.assert_allclose(np.load("[b]v.npy"), expected["varOut"], atol=1e-6)
    np.testing.assert_allclose(np.load("a.npy"), expected["accumOut"], atol=1e-6)


def test_numbers_become_tensors(command):
    np.savez("s.npz", var=np.float16([1, 1]), grad=np.float16([2, np.nan]), lr=0.5, momentum=0)
    words = ["s.npz", "mg=0", "ms=0", "mom=0", "rho=0.5", "epsilon=3"]
    var = command.json("run", "ApplyCenteredRMSProp", *words)["results"][0]
    assert (var["dtype"], var["first_values"]) == ("float16", [0.5, "nan"])
    assert [path.name for path in Path().iterdir()] == ["s.npz"]


@pytest.mark.parametrize(
    "op", [op for op in _definitions.all_operators() if op.is_update], ids=lambda op: op.name
)
def test_every_update_gives_what_opsnn_ops_gives(command, op):
    random = np.random.default_rng(0)
    words, arguments = [], {}
    for param in op.inputs:
        if param.optional or param.default is not None:
            continue
        value = 0.5
        if param.is_tensor:
            shape = (3, 5) if param.form == "elements" else (1,)
            value = random.uniform(0.5, 1, shape).astype(np.float32)
            np.save(param.name, value)
        words.append(f"{param.name}.npy" if param.is_tensor else f"{param.name}={value}")
        arguments[param.name] = [value] if param.kind == "tensor_list" else value
    command.text("run", op.name, *words, "-o", "out.npz")

    returned = getattr(ops, op.name)(**arguments)
    outputs = [returned] if len(op.outputs) == 1 else returned or []
    arguments |= {param.name: value for param, value in zip(op.outputs, outputs, strict=True)}
    expected = {}
    for param in op.params:
        if param.writes and param.name in arguments and not param.written_if:
            value = arguments[param.name]
            is_list = param.kind == "tensor_list"
            expected |= {f"{param.name}.0": value[0]} if is_list else {param.name: value}
    assert expected
    assert_close(read("out.npz"), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_lists_are_paired_by_name_and_results_feed_the_next_step(command, dtype, suffix):
    save_file({"a.w": np.ones(3, dtype), "b": np.full(3, 2, dtype)}, "model.safetensors")
    np.savez("grads.npz", **{"B": np.full(3, -4, dtype), "a.w": np.full(3, 4, dtype)})
    # With no averaging, each step is exactly lr against the gradient's sign.
    common = ["grads=grads.npz", "beta1=0", "beta2=0"]
    command.text(*FRESH_ADAM, *common, "params=model.safetensors", "-o", f"one{suffix}")
    second = ["run", "FusedAdam", f"one{suffix}", "stateSteps=1", "lr=0.5", *common]
    command.text(*second, "-o", "two.safetensors")
    results = read("two.safetensors")
    assert {array.dtype for array in results.values()} == {np.dtype(dtype)}
    assert {name: array.tolist() for name, array in results.items()} == {
        "paramsRef.a.w": [0.25] * 3,
        "paramsRef.b": [2.75] * 3,
        "expAvgsRef.a.w": [4] * 3,
        "expAvgsRef.b": [-4] * 3,
        "expAvgSqsRef.a.w": [16] * 3,
        "expAvgSqsRef.b": [16] * 3,
    }


def test_lists_by_position_with_flags_and_optional_tensors(command):
    np.savez("grads.npz", *(np.full(n, 8, np.float32) for n in range(1, 13)))
    weights = as_npy_files({n: np.ones(n, np.float32) for n in range(1, 13)}, "{}.npy", False)
    words = ["grads=grads.npz", "gradScale=4", "maximize=TRUE", "amsgrad=1", "maxExpAvgSqs=0"]
    command.text(*FRESH_ADAM, *words, *(f"params={path}" for path in weights), "-o", "out.npz")
    results = read("out.npz")
    np.testing.assert_allclose(results["paramsRef.10"], [1.25] * 11, rtol=1e-6)
    np.testing.assert_allclose(results["maxExpAvgSqsRef.2"], [0.004] * 3, rtol=1e-6)
    assert results["gradsRef.0"].tolist() == [2]


def test_in_place_keeps_all_else_about_the_files(command):
    other = np.arange(6, dtype=">i2").reshape(2, 3).T
    with zipfile.ZipFile("real.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in {"VAR": STATE["var"], "file": other, "grad": STATE["grad"]}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    Path("real.npz").chmod(0o640)
    Path("link.npz").symlink_to("real.npz")
    save_file({"accum": STATE["accum"], "n": np.arange(3)}, "a.safetensors", {"by": "me"})
    np.save("u.npy", STATE["accumUpdate"])

    command.text(*ADADELTA, "link.npz", "a.safetensors", "accumUpdate=u.npy", "--in-place")

    new = adadelta(**STATE)
    assert_close(read("real.npz"), {"VAR": new["varOut"], "file": other, "grad": STATE["grad"]})
    assert_close(read("a.safetensors"), {"accum": new["accumOut"], "n": np.arange(3)})
    np.testing.assert_allclose(np.load("u.npy"), new["accumUpdateOut"], atol=1e-6)
    assert Path("link.npz").is_symlink()
    assert Path("real.npz").stat().st_mode & 0o777 == 0o640
    with zipfile.ZipFile("real.npz") as archive:
        assert archive.infolist()[0].compress_type == zipfile.ZIP_DEFLATED
    with safe_open("a.safetensors", "np") as file:
        assert file.metadata() == {"by": "me"}


def test_overwrite_on_request(command):
    command.text(*ADADELTA, *save("s.npz", STATE), "-o", "s.npz", "--overwrite")
    assert_close(read("s.npz"), adadelta(**STATE))


def test_new_state_beside_float16_weights_holds_small_squares(command):
    np.save("w.npy", np.full(3, 0.02, np.float16))
    np.save("g.npy", np.full(3, 1e-3, np.float16))
    fresh = ["expAvgs=0", "expAvgSqs=0", "steps=0"]
    command.text("run", "AdamStep", "params=w.npy", "grads=g.npy", *fresh, "-o", "state.npz")
    command.text("run", "AdamStep", "state.npz", "grads=0", "--in-place")
    (weights,) = (array for name, array in read("state.npz").items() if name.startswith("params"))
    np.testing.assert_allclose(weights, 0.02 - 0.00167, atol=2**-15)
