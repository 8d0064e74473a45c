"""Mixtures of experts, against the same formulas in eager PyTorch."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, randn

# Tokens, choices of each, experts, and the sizes of an expert's weight.
_LAYERS = {
    "8 experts of 1024x1024, 1024 rows": (512, 2, 8, 1024, 1024),
    "64 experts of 512x256, 1024 rows": (128, 8, 64, 512, 256),
    "64 experts of 1024x512, 32 rows": (4, 8, 64, 1024, 512),
}
_TOKENS, _CHOICES, _EXPERTS, _WIDTH = 1024, 4, 64, 1024
_ROUTED = [f"{_TOKENS}x{_WIDTH}, {_CHOICES} of {_EXPERTS} experts"]


def _counts(tokens: int, choices: int, experts: int) -> Tensor:
    chosen = torch.rand(tokens, experts).topk(choices).indices
    return chosen.flatten().bincount(minlength=experts)


def _grouped(name: str, case: Any, dtype: torch.dtype, transposed: bool = False) -> Race:
    counts, (depth, columns) = _counts(*case[:3]), case[3:]
    x, weight = (
        randn((int(counts.sum()), depth), dtype),
        randn((len(counts), depth, columns), dtype),
    )
    weight = weight.mT.contiguous().mT if transposed else weight
    ours, theirs = (x.new_empty(len(x), columns) for _ in range(2))
    ends = counts.cumsum(0).tolist() if name == "GroupedMatmul" else counts.cumsum(0)
    parts = zip(x.split(counts.tolist()), weight, theirs.split(counts.tolist()), strict=True)
    groups = [each for each in parts if len(each[0])]

    def loop() -> Tensor:
        for rows, matrix, out in groups:
            torch.mm(rows, matrix, out=out)
        return theirs

    call = functools.partial(getattr(ops, name), [x], [weight], groupList=ends, splitItem=2)
    return Race(lambda: call(out=[ours])[0], {"torch": loop}, flops=2.0 * x.numel() * columns)


def _accumulated(name: str, case: Any, dtype: torch.dtype) -> Race:
    counts, (rows, columns) = _counts(*case[:3]), case[3:]
    x, dy = (randn((int(counts.sum()), size), dtype) for size in (rows, columns))
    ours, theirs = (torch.zeros(len(counts), rows, columns) for _ in range(2))
    ends, parts = counts.cumsum(0), (each.split(counts.tolist()) for each in (x, dy))
    groups = [each for each in zip(*parts, theirs, strict=True) if len(each[0])]

    def loop() -> Tensor:
        for left, right, sums in groups:
            sums.addmm_(left.T, right)
        return theirs

    return Race(
        lambda: getattr(ops, name)(x, dy, ends, ours) or ours,
        {"torch": loop},
        flops=2.0 * x.numel() * columns,
        reset=lambda: torch._foreach_zero_([ours, theirs]),
    )


_FIRST = dict(list(_LAYERS.items())[:1])
benchmark("GroupedMatmulV5", 1, _LAYERS, functools.partial(_grouped, "GroupedMatmulV5"), FP32)
_TURNED = functools.partial(_grouped, "GroupedMatmulV5", transposed=True)
benchmark("GroupedMatmulV5 transposed", 1, _LAYERS, _TURNED, FP32)
for _name in ("GroupedMatmul", "GroupedMatmulV4", "GroupedMatmulWeightNz"):
    benchmark(_name, 1, _FIRST, functools.partial(_grouped, _name), FP32)
for _name, _cases in (("GroupedMatmulAdd", _FIRST), ("GroupedMatmulAddV2", _LAYERS)):
    benchmark(_name, 1, _cases, functools.partial(_accumulated, _name), FP32)


def _sides(name: str, peer: Any, *arguments: Any, **keywords: Any) -> Race:
    """Both allocate. The first results are compared."""
    ours = functools.partial(getattr(ops, name), *arguments, **keywords)
    return Race(ours, {"torch": peer}, compared=1)


def _product(name: str, _case: Any, dtype: torch.dtype) -> Race:
    x, first, second = (randn(each, dtype) / 8 for each in [(256, 512), (512, 2048), (2048, 512)])
    if name == "FFNV2":
        peer = lambda: functional.gelu(x @ first) @ second  # noqa: E731
        return _sides(name, peer, x, first, second, activation="gelu")
    if name == "FusedMatmul":
        return _sides(name, lambda: functional.gelu(x @ first), x, first, step="gelu_erf")
    heads, weight = x.view(64, 16, 128), first.view(16, 128, 512)
    by_heads = lambda: (heads.transpose(0, 1) @ weight).transpose(0, 1).contiguous()  # noqa: E731
    return _sides(name, by_heads, heads, weight, permX=[1, 0, 2])


for _name in ("FFNV2", "FusedMatmul", "TransposeBatchMatMul", "TransposeBatchMatMulWeightNz"):
    benchmark(_name, 1, ["one layer"], functools.partial(_product, _name), FP32)


def _in_int8(name: str, case: Any, _dtype: torch.dtype) -> Race:
    """The peer's products are float32 on codes that were widened beforehand, its fastest form."""
    counts, (depth, columns), tokens = _counts(*case[:3]), case[3:], case[0]
    x = (randn((int(counts.sum()), depth)) * 30).char()
    weight = (randn((len(counts), depth, columns)) * 30).char()
    scale, steps = torch.rand(len(counts), columns) / 512, torch.rand(len(x)) / 32
    parts = zip(x.float().split(counts.tolist()), weight.float(), scale, strict=True)
    groups, index = [each for each in parts if len(each[0])], torch.randperm(len(x)) % tokens
    function, ends, out = getattr(ops, name), counts.cumsum(0), torch.empty(tokens, columns)

    def sums() -> Tensor:
        return torch.cat([(rows @ w).mul_(s) for rows, w, s in groups]).mul_(steps[:, None])

    def gated() -> tuple[Tensor, Tensor]:
        first, second = sums().chunk(2, 1)
        hidden = functional.silu(first).mul_(second)
        step = hidden.abs().amax(1) / 127
        return step, (hidden / step[:, None]).round_().char()

    if "Finalize" in name:
        given: dict[str, Any] = {"perTokenScale": steps, "groupList": counts, "indices": index}
        peers = {"torch": lambda: torch.zeros_like(out).index_add_(0, index, sums())}
        return Race(lambda: function(x, weight, scale, out=out, **given) or out, peers)
    weights, scales = (weight, scale) if name.endswith("NZ") else ([weight], [scale])
    ours = functools.partial(
        function, x, weights, scale=scales, perTokenScale=steps, groupList=ends
    )
    if "Swiglu" in name:
        return Race(lambda: ours()[1::-1], {"torch": gated}, compared=1)
    given = {"scale": scales, "perTokenScale": [steps], "groupList": ends, "splitItem": 2}
    return Race(lambda: function([x], weights, **given)[0], {"torch": sums})


benchmark("GroupedMatmulV5 int8", 1, _LAYERS, functools.partial(_in_int8, "GroupedMatmulV5"), FP32)
for _name in (
    *(f"GroupedMatmulSwigluQuant{form}" for form in ("WeightNZ", "V2", "WeightNzV2")),
    *(f"GroupedMatmulFinalizeRouting{form}" for form in ("V2", "V3", "WeightNz", "WeightNzV2")),
):
    benchmark(_name, 1, _FIRST, functools.partial(_in_int8, _name), FP32)


def _gate(name: str, _case: Any, dtype: torch.dtype) -> Race:
    x, bias = randn((_TOKENS, 256), dtype), randn((256,), dtype) / 10
    if "Softmax" in name:
        return _sides(name, lambda: x.softmax(1).topk(8), x, k=8)

    def by_groups(x: Tensor) -> tuple[Tensor, Tensor]:
        scores = x.sigmoid()
        merits = (scores + bias).view(-1, 8, 32)
        worst = merits.topk(2).values.sum(2).topk(4, largest=False).indices
        left_out = torch.zeros(len(x), 8, dtype=torch.bool).scatter_(1, worst, True)
        experts = merits.masked_fill(left_out[..., None], -torch.inf).flatten(1).topk(8).indices
        y = scores.gather(1, experts)
        return y / y.sum(1, True), experts

    if not name.endswith("Backward"):
        groups = {"k": 8, "kGroup": 4, "groupCount": 8, "groupMode": 1, "normType": 1}
        return _sides(name, lambda: by_groups(x), x, bias, **groups)
    leaf, dy = x.detach().requires_grad_(), randn((_TOKENS, 8), dtype)
    y, experts = by_groups(leaf)
    return _sides(name, _autograd(y, [leaf], dy), x.sigmoid(), dy, experts, normType=1)


def _autograd(y: Tensor, leaves: list[Tensor], dy: Tensor) -> Any:
    return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)


for _name in ("Softmax", "SoftmaxV2", "", "V2", "Backward"):
    _GATE = f"MoeGatingTopK{_name}"
    benchmark(_GATE, 1, [f"{_TOKENS}x256, 8 chosen"], functools.partial(_gate, _GATE), FP32)


class _Routing:
    """The tensors of one layer, and its steps as eager PyTorch has them."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.x = randn((_TOKENS, _WIDTH), dtype)
        self.rows = randn((_TOKENS * _CHOICES, _WIDTH), dtype)
        self.all_probs = torch.rand(_TOKENS, _EXPERTS).to(dtype)
        self.experts = torch.rand(_TOKENS, _EXPERTS).topk(_CHOICES).indices.sort().values
        self.probs = self.all_probs.gather(1, self.experts)
        self.map = torch.zeros(_TOKENS, _EXPERTS, dtype=torch.bool).scatter_(1, self.experts, True)
        self.row_of_pair = self.experts.flatten().argsort(stable=True).argsort()

    def sent(self, x: Tensor | None = None) -> tuple[Tensor, Tensor]:
        order = self.experts.flatten().argsort(stable=True)
        return (self.x if x is None else x).index_select(0, order // _CHOICES), order.argsort()

    def quantized(self) -> tuple[Tensor, Tensor]:
        rows = self.sent()[0].float()
        steps = rows.abs().amax(1, True) / 127
        return (rows / steps).round_().char(), steps

    def summed(self, *given: Tensor) -> Tensor:
        rows, probs = given or (self.rows, self.probs)
        picked = rows.index_select(0, self.row_of_pair).view(_TOKENS, _CHOICES, _WIDTH)
        return (picked * probs[..., None]).sum(1)

    def sent_back(self) -> Any:
        leaf = self.x.detach().requires_grad_()
        return _autograd(self.sent(leaf)[0], [leaf], self.rows)

    def summed_back(self) -> Any:
        leaves = [each.detach().requires_grad_() for each in (self.rows, self.probs)]
        return _autograd(self.summed(*leaves), leaves, self.x)

    def by_choice(self) -> Tensor:
        return self.row_of_pair.view(_TOKENS, _CHOICES).T.flatten()


def _counted(r: _Routing) -> tuple[Any, ...]:
    experts = r.experts.flatten().sort().values
    return lambda: experts.bincount(minlength=_EXPERTS).cumsum(0), experts, _EXPERTS


def _rerouted(r: _Routing) -> tuple[Any, ...]:
    runs, numbers = torch.full((8, 8), _TOKENS // 64), torch.arange(8).repeat(8)

    def by_expert() -> Tensor:
        return r.x.index_select(0, numbers.repeat_interleave(runs.flatten()).argsort(stable=True))

    return by_expert, r.x, runs


_NUMBERS = torch.arange(_TOKENS * _CHOICES).view(_CHOICES, _TOKENS).T
_SKIPS = None, None, None
# The peer, and then our arguments.
_STEPS: dict[str, Any] = {
    "MoeTokenPermute": lambda r: (r.sent, r.x, r.experts),
    "MoeInitRouting": lambda r: (r.sent, r.x, _NUMBERS, r.experts, _TOKENS),
    "MoeInitRoutingV2": lambda r: (r.sent, r.x, r.experts, 0, 0, _EXPERTS),
    "MoeInitRoutingV3": lambda r: (r.sent, r.x, r.experts, None, None, 0, 0, _EXPERTS),
    "MoeInitRoutingQuantV2": lambda r: (r.quantized, r.x, r.experts, None, None, 0, 0, _EXPERTS),
    "MoeTokenPermuteWithRoutingMap": lambda r: (r.sent, r.x, r.map, None, len(r.rows)),
    "MoeComputeExpertTokens": _counted,
    "MoeReRouting": _rerouted,
    "MoeTokenUnpermute": lambda r: (r.summed, r.rows, r.row_of_pair, r.probs),
    "MoeFinalizeRouting": lambda r: (r.summed, r.rows, *_SKIPS, r.probs, r.by_choice()),
    "MoeFinalizeRoutingV2": lambda r: (r.summed, r.rows, r.by_choice(), *_SKIPS, r.probs),
    "MoeFinalizeRoutingV4": lambda r: (r.summed, r.rows, r.by_choice(), *_SKIPS, r.probs),
    "MoeTokenUnpermuteWithRoutingMap": lambda r: (
        lambda: (r.summed(),),
        *(r.rows, r.row_of_pair, r.map, r.all_probs, False, list(r.x.shape)),
    ),
    "MoeTokenPermuteGrad": lambda r: (r.sent_back(), r.rows, r.row_of_pair, _CHOICES),
    "MoeTokenPermuteWithRoutingMapGrad": lambda r: (
        r.sent_back(),
        *(r.rows, None, r.row_of_pair, r.map, _EXPERTS, _TOKENS),
    ),
    "MoeTokenUnpermuteGrad": lambda r: (r.summed_back(), r.rows, r.x, r.row_of_pair, r.probs),
    "MoeTokenUnpermuteWithRoutingMapGrad": lambda r: (
        r.summed_back(),
        *(r.x, r.row_of_pair, r.row_of_pair, r.map, r.rows, r.all_probs),
    ),
}


def _step(name: str, _case: Any, dtype: torch.dtype) -> Race:
    return _sides(name, *_STEPS[name](_Routing(dtype)))


for _name in _STEPS:
    benchmark(_name, 1, _ROUTED, functools.partial(_step, _name))
