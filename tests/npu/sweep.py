"""PyTorch's OpInfo entries on `npu`, forward and backward, against the same samples on the CPU.

The entries run in forked processes, which start the device themselves. A new one takes over after
an entry that fails or kills its process, and after one that the client hands to the CPU, since it
warns of each such operator only once.

Usage: sweep.py [--most N] [--dtypes float32,int64] [--forms plain,strided,in_place,out] [REGEX ...]
"""

import argparse
import dataclasses
import itertools
import json
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import torch_npu  # noqa: F401
from sweep_judge import assert_alike, assert_one_distribution
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

LEFT_OUT = re.compile(r"(linalg|fft|special)\..*")
INFOS = {".".join(filter(None, [op.name, op.variant_test_name])): op for op in database.op_db}
_SECONDS_FOR_AN_ENTRY = 120
_DRAWS = 32

# Random entries would reseed before each call, and so always draw the same.
database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


@dataclasses.dataclass
class Outcome:
    """`forward` and `backward` hold the first fault of each kind."""

    samples: int = 0
    differentiable: bool = False
    on_cpu: bool = False
    forward: dict = dataclasses.field(default_factory=dict)
    backward: dict = dataclasses.field(default_factory=dict)


def entries():
    return [name for name in INFOS if not LEFT_OUT.fullmatch(name)]


def _tensors(nest):
    return [x for x in pytree.tree_leaves(nest) if isinstance(x, torch.Tensor)]


def _copied(x, device, widen):
    """With all its storage, so that it keeps its strides and its offset."""
    dtype = torch.float64 if widen and x.is_floating_point() else x.dtype
    if x.layout != torch.strided or x.is_conj() or not x.numel():
        copy = x.detach().to(device, dtype, copy=True)
    else:
        storage = x.detach().as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
        copy = storage.to(device, dtype, copy=True).as_strided(
            x.shape, x.stride(), x.storage_offset()
        )
    return copy.detach().requires_grad_(x.requires_grad)


class Run:
    """One call of a sample, on copies of its arguments."""

    def __init__(self, name, sample, form, device, widen=False):
        def placed(x):
            if isinstance(x, torch.Tensor):
                return _copied(x, device, widen)
            if widen and isinstance(x, torch.dtype) and x.is_floating_point:
                return torch.float64
            is_cpu = (isinstance(x, str) and x == "cpu") or isinstance(x, torch.device)
            return device if is_cpu else x

        def each_placed(nest):
            return pytree.tree_map(placed, nest, is_leaf=lambda x: isinstance(x, torch.Size))

        info, self._sample = INFOS[name], sample
        args, kwargs = each_placed(((sample.input, *sample.args), dict(sample.kwargs)))
        if name == "tensor_split":  # PyTorch wants these on the CPU.
            args = args[0], *sample.args
        self._leaves = [x for x in _tensors((args, kwargs)) if x.requires_grad]
        if form == "out":
            shaped = info.op(*args, **kwargs)
            kwargs["out"] = pytree.tree_map_only(torch.Tensor, torch.ones_like, shaped)
        self._returned = (info.inplace_variant if form == "in_place" else info.op)(*args, **kwargs)

    def results(self):
        leaves = pytree.tree_leaves(self._returned)
        found = (torch.tensor(x) if isinstance(x, int | float) else x for x in leaves)
        return [_on_cpu(x) for x in found if isinstance(x, torch.Tensor)]

    def gradients(self):
        """Of a fixed weighted sum of the results. Any dtype holds these eighths."""
        judged = self._sample.output_process_fn_grad(self._returned)
        tracked = [x for x in _tensors(judged) if x.requires_grad]
        if not tracked or not self._leaves:
            return []
        tracked = [x if x.layout == torch.strided else x.to_dense() for x in tracked]
        eighths = [((torch.arange(x.numel()) % 7 + 2) / 8).view(x.shape) for x in tracked]
        weights = [w.to(x.dtype).to(x.device) for w, x in zip(eighths, tracked, strict=True)]
        found = torch.autograd.grad(tracked, self._leaves, weights, allow_unused=True)
        return [
            torch.zeros(x.shape, dtype=x.dtype) if dx is None else _on_cpu(dx)
            for x, dx in zip(self._leaves, found, strict=True)
        ]


def _on_cpu(x):
    if x._is_zerotensor():  # The gradient of sgn has no memory.
        return torch.zeros(x.shape, dtype=x.dtype)
    x = x.detach().cpu()
    return x if x.layout == torch.strided else x.to_dense()


def _samples(info, dtype, form, most):
    if dtype not in info.supported_dtypes("cpu"):
        return []
    if not {"in_place": info.inplace_variant, "out": info.supports_out}.get(form, True):
        return []
    tracked = form in ("plain", "strided") and dtype in info.supported_backward_dtypes("cpu")
    tracked = tracked and info.supports_autograd and dtype.is_floating_point
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=tracked))
    if most is not None and len(samples) > most:
        samples = [samples[(2 * k + 1) * len(samples) // (2 * most)] for k in range(most)]
    return [sample.noncontiguous() for sample in samples] if form == "strided" else samples


def _described(error, sample, form):
    def spelt(x):
        return f"{str(x.dtype)[6:]}{[*x.shape]}" if isinstance(x, torch.Tensor) else x

    lines = [line for line in str(error).splitlines() if line.strip()]
    ours = [line for line in lines if ": expected " in line]
    text = " ".join(" ".join(ours[:1] or lines[:4]).split())[:300]
    call = pytree.tree_map(spelt, ([sample.input, *sample.args], dict(sample.kwargs)))
    return f"{type(error).__name__}: {text} IN {form} {str(call)[:250]}".replace("'", "")


def _try_sample(name, sample, form, outcome, report):
    def runs(device, count, widen=False):
        return [Run(name, sample, form, device, widen) for _ in range(count)]

    state = torch.get_rng_state()
    try:
        theirs = runs("cpu", 1)
    except Exception:
        return  # PyTorch itself refuses it, or has it for CUDA alone.
    is_random = not torch.equal(state, torch.get_rng_state())
    count = _DRAWS if is_random else 1
    theirs += runs("cpu", count - 1)
    outcome.samples += 1
    ours = []

    for stage, read in ("forward", Run.results), ("backward", Run.gradients):
        try:
            wanted = [read(run) for run in theirs]
        except RuntimeError:
            continue  # PyTorch has no gradient for this sample.
        if stage == "backward" and not wanted[0]:
            continue
        outcome.differentiable |= stage == "backward"
        report(f"{stage} of sample {outcome.samples}")
        try:
            ours = ours or runs("npu", count)
            given = [read(run) for run in ours]
            torch.npu.synchronize()
            if is_random:
                assert_one_distribution(name, stage, sample, given, wanted)
            else:
                exact = lambda read=read: read(runs("cpu", 1, widen=True)[0])  # noqa: E731
                assert_alike(name, stage, sample, given[0], wanted[0], exact)
        except Exception as error:
            fault = _described(error, sample, form)
            getattr(outcome, stage).setdefault(
                re.sub(r"[^a-zA-Z]", "", fault.partition(" IN ")[0])[:60], fault
            )


def _try_entry(name, options, journal, log):
    """Each line of the journal is an outcome so far, with what is about to run."""
    signal.alarm(_SECONDS_FOR_AN_ENTRY)
    outcome = Outcome()

    def report(running):
        print(json.dumps([name, vars(outcome), running]), file=journal, flush=True)

    report("the samples")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        for dtype, form in itertools.product(options.dtypes, options.forms):
            torch.manual_seed(0)
            for sample in _samples(INFOS[name], dtype, form, options.most):
                _try_sample(name, sample, form, outcome, report)
    log.seek(0)
    said = [log.read(), *(str(each.message) for each in warned)]
    outcome.on_cpu = any(re.search(r"fall ?back to (run on the )?CPU", each) for each in said)
    report(None)
    return outcome


def _try_entries(names, options, journal, log):
    os.dup2(log.fileno(), sys.stderr.fileno())
    torch.set_num_threads(1)
    for name in names:
        outcome = _try_entry(name, options, journal, log)
        if outcome.on_cpu or outcome.forward or outcome.backward:
            return


def _from_one_child(names, options):
    """The outcomes of the first few entries. This process must not have started the device."""
    with (
        tempfile.TemporaryFile("w+") as journal,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        arguments = names, options, journal, log
        child = multiprocessing.get_context("fork").Process(target=_try_entries, args=arguments)
        child.start()
        child.join()
        journal.seek(0)
        log.seek(0)
        lines, last_words = [*map(json.loads, journal)], " ".join(log.read().split())[-300:]
    outcomes = {name: Outcome(**fields) for name, fields, _ in lines}
    name, _, running = lines[-1]
    if running is not None:
        outcome, death = outcomes[name], f"ended with {child.exitcode} in {running}: {last_words}"
        outcome.samples += 1
        outcome.differentiable |= INFOS[name].supports_autograd
        outcome.forward["death"] = death
        if outcome.differentiable:
            outcome.backward["death"] = death
    return outcomes


def sweep(names, options):
    while names:
        outcomes = _from_one_child(names, options)
        yield from outcomes.items()
        names = names[len(outcomes) :]


def totals(outcomes):
    run = [each for each in outcomes.values() if each.samples]
    return {
        "entries": len(run),
        "forward": sum(not each.forward for each in run),
        "differentiable": sum(each.differentiable for each in run),
        "backward": sum(each.differentiable and not each.backward for each in run),
        "on_cpu": sum(each.on_cpu and not each.forward for each in run),
    }


def _dtypes(text):
    return [getattr(torch, name) for name in text.split(",")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="by default, all but linalg, fft and special")
    parser.add_argument("--most", type=int, help="samples of an entry, for each dtype and form")
    parser.add_argument("--dtypes", type=_dtypes, default="float32")
    parser.add_argument("--forms", type=lambda text: text.split(","), default="plain")
    parser.add_argument("--json", type=Path, help="where to write every outcome")
    options = parser.parse_args()
    chosen = [n for n in INFOS if any(re.fullmatch(each, n) for each in options.patterns)]
    outcomes = {}
    for name, outcome in sweep(chosen if options.patterns else entries(), options):
        outcomes[name] = outcome
        for kind, fault in (outcome.backward | outcome.forward).items():
            print(
                f"{name} {'forward' if kind in outcome.forward else 'backward'}: {fault}",
                flush=True,
            )
    print(totals(outcomes))
    if options.json:
        found = {"totals": totals(outcomes), "outcomes": outcomes}
        options.json.write_text(json.dumps(found, default=vars))


if __name__ == "__main__":
    main()
