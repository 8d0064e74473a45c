"""`opsnn bench models` on tiny models: its checks, counts and reports, never its timings."""

import contextlib
import json
import os
import runpy
import sys
from pathlib import Path

import pytest
import torch
import transformers
from support import REPOSITORY
from torch.utils.flop_counter import FlopCounterMode

from opsnn import _native
from opsnn.cli._bench import memory
from opsnn.cli._bench.models import (
    cases,
    exported,
    named,
    process,
    race,
    report,
    waiting,
    workloads,
)
from opsnn.cli._bench.models.accuracy import Judge, WrongResult
from opsnn.cli._bench.models.engines import ENGINES, Engine
from opsnn.cli._bench.models.floor import Floor
from opsnn.cli._bench.models.task import Task

BERT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
BERT |= {"num_attention_heads": 2, "vocab_size": 32}
WHISPER = {"d_model": 12, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 8}
WAV2VEC = {"conv_dim": [4], "conv_stride": [4000], "conv_kernel": [4]}
KINDS = {
    "BertForMaskedLM": (BERT, "last_hidden_state"),
    "GPT2LMHeadModel": (
        {"n_embd": 24, "n_layer": 1, "n_positions": 16, "vocab_size": 32},
        "logits",
    ),
    "T5ForConditionalGeneration": ({"d_model": 8, "d_ff": 8, "num_layers": 1}, "logits"),
    "ViTForImageClassification": (BERT | {"image_size": 32}, "logits"),
    "WhisperForConditionalGeneration": (WHISPER, "logits"),
    "Wav2Vec2ForCTC": (BERT | WAV2VEC, "logits"),
}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name in ("keep_freed", "return_large_blocks", "_release_freed"):
        monkeypatch.setattr(memory, name, lambda: None)
    monkeypatch.setattr(_native, "compute_limit", lambda threads: 1e11)
    monkeypatch.setattr(race, "_SECONDS_PER_TURN", 0)
    monkeypatch.setattr(waiting, "_LONGEST_SPIN", 0)


def saved(folder, architecture):
    kind = getattr(transformers, architecture).config_class
    kind(architectures=[architecture], **KINDS[architecture][0]).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_a_step_can_be_repeated_and_copied(name):
    task = workloads.build(name, tiny=True)
    first = task.run()
    assert len(first) == 1 + len([*task.model.parameters()]) if "train" in name else first
    torch.testing.assert_close(task.run(), first)
    torch.testing.assert_close(task.copy(torch.float32).run(), first)


def test_the_floor_counts_products_and_the_weights_that_they_read():
    weights = 2 * 48 * 48 + 2 * 48 * 24 + 3 * 48 * 80 + 48 * 96
    floor = Floor(workloads.build("llama-train", tiny=True), torch.bfloat16)
    causal_attention = 2 * (2 * 2 * 16 * 16 * 48) / 2
    rotary_angles = 2 * 4 * 16  # Some versions of transformers spell them as a product.
    expected = 3 * (2 * 32 * weights + causal_attention)
    assert floor.flops == pytest.approx(expected, abs=rotary_angles)
    assert floor.weight_bytes == 2 * weights

    bert = Floor(workloads.build("bert-1x32", tiny=True), torch.float32)
    assert bert.weight_bytes == 4 * (5 * 48 * 48 + 2 * 48 * 80 + 6 * 48 + 80)  # No embeddings.

    for name in ("resnet18-train", "mobilenet_v2-infer"):
        task = workloads.build(name, tiny=True)
        with FlopCounterMode(display=False) as counter:
            task.run()
        assert Floor(task, torch.float32).flops == counter.get_total_flops()


@pytest.mark.parametrize(("dtype", "slip"), [(torch.float32, 0.002), (torch.bfloat16, 0.06)])
def test_the_judge_notices_each_wrong_result(dtype, slip):
    task = workloads.build("llama-train", tiny=True).copy(dtype)
    right = task.run()
    judge = Judge(task, dtype, right)
    assert judge.check(right) < slip
    for name in ("loss", "the gradient of model.norm.weight"):
        for wrong in (right[name] * (1 + slip), right[name] * torch.nan, right[name].double()):
            with pytest.raises(WrongResult, match=name):
                judge.check(right | {name: wrong})
        with pytest.raises(WrongResult, match="missing"):
            judge.check({key: value for key, value in right.items() if key != name})


def test_a_peer_that_fails_is_skipped_and_a_wrong_engine_of_ours_fails_the_run(
    command, monkeypatch
):
    def no_compiler(training):
        raise RuntimeError("no C++ compiler\n\nSet this and that for more")

    @contextlib.contextmanager
    def wrong(training):
        with monkeypatch.context() as patch:
            patch.setattr(torch.nn.LayerNorm, "forward", lambda self, x: x)
            yield

    def here(case, engines, rounds):
        return race.measure(workloads.build(case.step, tiny=True), torch.float32, engines, rounds)

    monkeypatch.setattr(process, "measure", here)
    monkeypatch.setitem(ENGINES, "inductor", Engine("Inductor", False, setting=no_compiler))
    monkeypatch.setitem(ENGINES, "enable", Engine("opsnn.enable()", True, setting=wrong))
    words = ["bench", "models", "1x32", "fp32", "--engines"]
    shown = command.text(*words, "eager,inductor")
    assert shown.endswith("skipped: bert-1x32 fp32, inductor: RuntimeError: no C++ compiler\n")
    with pytest.raises(AssertionError, match="fp32, enable: last_hidden_state is off by"):
        command.text(*words, "eager,enable")


def test_a_training_step_on_our_engines():
    torch.compiler.reset()
    task = workloads.build("llama-train", tiny=True)
    found = race.measure(task, torch.float32, ["eager", "opsnn", "frozen", "enable"], 1)["engines"]
    assert list(found) == ["eager", "opsnn", "enable"]  # Training cannot be frozen.
    ours = found["opsnn"]
    assert [record["failed"] for record in found.values() if "failed" in record] == []
    assert 0 < ours["own_compile_seconds"] < ours["first_call_seconds"]
    assert (ours["aten_share"] > 0) == bool(ours["in_aten"])
    assert "peak_bytes" in ours


def stand_in(folder, monkeypatch, name, source=""):
    (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, name, None)  # So that the test's end removes it.
    del sys.modules[name]


def test_no_peer_is_imported_while_it_would_report_its_use(tmp_path, monkeypatch):
    tell = "import os; raise ImportError(f'quiet: {os.getenv(\"ORT_DISABLE_TELEMETRY\")}')"
    for name in ("onnxruntime", "onnx", "onnxscript", "openvino", "openvino_telemetry"):
        stand_in(tmp_path, monkeypatch, name, tell)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k[:4] != "ORT_"})
    task = Task(torch.nn.Linear(2, 2), (torch.ones(1, 2),))
    found = race.measure(task, torch.float32, ["onnxruntime", "openvino"], 1)["engines"]
    assert found["onnxruntime"] == {"skipped": "ImportError: quiet: 1"}
    assert "pip uninstall openvino-telemetry" in found["openvino"]["skipped"]


@pytest.mark.parametrize("name", ["llama-decode", "resnet18-infer"])
def test_what_is_exported_computes_the_task_and_leaves_its_inputs(name):
    task = workloads.build(name, tiny=True)
    function = exported._Function(task)
    for _ in range(2):
        torch.testing.assert_close([*function(*function.inputs)], [*task.run().values()])


def made_up(dtype="fp32", **changes):
    engines = {
        "eager": {"seconds": 4, "peak_bytes": 100},
        "inductor": {"seconds": 3, "first_call_seconds": 13},
        "opsnn": {"seconds": 2, "own_compile_seconds": 1, "aten_share": 0.01, "peak_bytes": 90},
        "enable": {"seconds": 4},
    }
    engines = {name: record | changes.get(name, {}) for name, record in engines.items()}
    case = {"workload": "x-train", "title": "X", "dtype": dtype, "engines": engines}
    return case | {"floor": changes.get("floor", {"seconds": 1})}


@pytest.mark.parametrize(
    ("changes", "short"),
    [
        ({}, []),
        ({"opsnn": {"seconds": 3.5}}, ["speedup", "best_speedup"]),
        ({"opsnn": {"seconds": 2.8}}, ["best_speedup"]),
        ({"opsnn": {"seconds": 2.8}, "floor": {"seconds": 2.6}}, []),
        ({"opsnn": {"aten_share": 0.04, "peak_bytes": 101}}, ["aten_share", "memory_ratio"]),
        ({"opsnn": {"own_compile_seconds": 2.1}}, ["compile_share"]),
        ({"enable": {"seconds": 4.1}}, ["enable_speedup"]),
        ({"enable": {"seconds": 5.1}, "eager": {"seconds": 9}}, ["enable_against_fp32"]),
    ],
)
def test_every_target_counts(changes, short):
    assert report.judged(made_up("bf16", **changes), [made_up()])["short"] == short


def test_the_headline_chart_reads_the_json(tmp_path):
    records = [report.judged(made_up(dtype), []) for dtype in cases.DTYPES]
    (tmp_path / "models.json").write_text(json.dumps({"cases": records}))
    main = runpy.run_path(str(REPOSITORY / "scripts/headline_chart.py"))["main"]
    main([str(tmp_path / "models.json"), "--output", str(tmp_path / "speed.svg")])
    assert "1.50x" in (tmp_path / "speed.svg").read_text()


@pytest.mark.parametrize("architecture", KINDS)
def test_each_kind_of_named_model_runs_and_trains(tmp_path, architecture):
    folder = saved(tmp_path, architecture)
    steps = named.steps_of(folder, training=False)
    assert steps == (["prefill", "decode"] if "GPT2" in architecture else ["infer"])
    for step in steps:
        assert KINDS[architecture][1] in named.build(folder, step).run()
    task = named.build(folder, "train")
    torch.testing.assert_close(task.run(), task.run())  # No dropout.


def test_words_are_filters_or_models():
    def chosen(*words):
        return [case.name for case in cases.choose(words, ["fp32", "bf16"])]

    assert len(chosen()) == 16
    assert chosen("resnet18", "bfloat16") == ["resnet18-infer bf16", "resnet18-train bf16"]
    assert chosen("resnet50", "fp32") == ["resnet50 infer fp32"]
    assert chosen("train", "vgg11") == ["vgg11 train fp32", "vgg11 train bf16"]


def test_a_named_model_in_its_own_process(command):
    words = [saved(Path("model").absolute(), "BertForMaskedLM"), "train", "--dtypes", "fp32"]
    options = ["--engines", "eager", "--rounds", "1", "--plot", "chart.svg"]
    (case,) = command.json("bench", "models", *words, *options)["cases"]
    assert 0 < case["floor"]["seconds"] < case["engines"]["eager"]["seconds"]
    assert "model train" in Path("chart.svg").read_text()


@pytest.mark.parametrize(
    ("words", "missing", "cause"),
    [
        ("models ./no/such/model", None, 'no workload matches "./no/such/model"'),
        ("models ./remote", None, "needs code of its own"),
        ("models llama bert", None, "no model benchmark matches"),
        ("models (", None, "no regular expression"),
        ("models --engines eager,tvm", None, '"tvm" is not'),
        ("models --rounds 0", None, "above 0"),
        ("ops --dtypes fp32", None, "for bench models only"),
        ("models resnet", "torchvision", "pip install torchvision"),
        ("models ./remote", "transformers", "pip install transformers"),
        ("models", "torch", "needs PyTorch"),
    ],
)
def test_refusals_come_before_any_measuring(command, monkeypatch, words, missing, cause):
    Path("remote").mkdir()
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "code.Config"}}
    Path("remote/config.json").write_text(json.dumps(config))
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    assert cause in command.error("bench", *words.split())
