"""ATen's random operators, traced as a seed from torch's generator and a pure function of it.

So the values are fresh at each call, follow `torch.manual_seed`, and are drawn alike when
checkpointing replays them. They are not those of eager PyTorch.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from opsnn import ops
from opsnn._torch import fused

aten = torch.ops.aten

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}

# Each function with how to call our operator: `g` is the recorder of a rule, or calls at once.
DRAWS: dict[Any, Callable[..., None]] = {}

_DTYPES = {
    *(torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.bool),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
}


def _call_now(name: str, *arguments: Any, **named: Any) -> None:
    try:
        getattr(ops, name)(*arguments, **named)
    except (ValueError, TypeError) as refusal:
        raise RuntimeError(str(refusal)) from None  # As in eager PyTorch.


def _function(schema: str) -> Callable[[Callable[..., None]], Any]:
    """Its result is laid out like its first argument. The seed serves as the offset too.

    Forward may run it in a graph and backward by itself, so both ways must give the same values.
    """

    def define(draw: Callable[..., None]) -> Any:
        def body(like: Tensor, *arguments: Any) -> Tensor:
            out = torch.empty_like(like)
            draw(_call_now, out, *(a.detach() if isinstance(a, Tensor) else a for a in arguments))
            return out

        name = draw.__name__
        fused._LIBRARY.define(f"{name}(Tensor like, Tensor seed{schema}) -> Tensor")
        fused._LIBRARY.impl(name, body, "CPU")
        overload = getattr(getattr(torch.ops, fused.NAMESPACE), name).default
        torch.library.register_fake(
            overload, lambda like, *_: torch.empty_like(like), lib=fused._LIBRARY
        )
        DRAWS[overload] = draw
        return overload

    return define


@_function(", str kind, float[] numbers")
def random_floats(g: Any, out: Any, seed: Any, kind: str, numbers: list[float]) -> None:
    g(f"Inplace{kind}Tensor", out, *numbers, seed, seed)


@_function(", SymInt[] ends")
def random_integers(g: Any, out: Any, seed: Any, ends: list[int]) -> None:
    g("InplaceRandomTensor" if ends else "InplaceRandomWithoutFromToTensor", out, *ends, seed, seed)


@_function(", Tensor p")
def random_flags(g: Any, out: Any, seed: Any, p: Any) -> None:
    g("InplaceSeededBernoulli", out, p, seed, seed)


@_function("")
def random_order(g: Any, out: Any, seed: Any) -> None:
    g("RandpermTensor", out.shape[0], seed, seed, out=out)


@_function(", Tensor mean, Tensor std")
def random_normals(g: Any, out: Any, seed: Any, mean: Any, std: Any) -> None:
    g("SeededNormal", mean, std, seed, seed, out=out)


@_function(", Tensor weights, bool replacement")
def random_classes(g: Any, out: Any, seed: Any, weights: Any, replacement: bool) -> None:
    g("MultinomialTensor", weights, out.shape[-1], replacement, seed, seed, out=out)


def _decomposes(*overloads: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Leaves to ATen the calls with a generator of their own, and those that we do not take."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def guarded(*args: Any, generator: Any = None, **options: Any) -> Any:
            tensors = [each for each in args if isinstance(each, Tensor)]
            is_plain = all(x.is_cpu and x.layout == torch.strided and x.ndim <= 8 for x in tensors)
            device = torch.device(options.get("device") or "cpu")
            dtypes = [options.get("dtype") or torch.float32, *(x.dtype for x in tensors)]
            shapes = [each for each in args if isinstance(each, list | tuple)]
            is_plain &= all(len(shape) <= 8 for shape in shapes)
            is_plain &= all(math.isfinite(each) for each in args if isinstance(each, float))
            if generator is not None or any(isinstance(a, torch.Generator) for a in args):
                return NotImplemented
            if not is_plain or device.type != "cpu" or not _DTYPES.issuperset(dtypes):
                return NotImplemented
            return function(*args, **options)

        DECOMPOSITIONS.update(dict.fromkeys(overloads, guarded))
        return function

    return register


def _empty(model: Any, default: torch.dtype | None = None, **options: Any) -> Tensor:
    """Like a tensor, or of a shape."""
    if isinstance(model, Tensor):
        return torch.empty_like(model, **options)
    options["dtype"] = options.get("dtype") or default
    return torch.empty(model, **options)


@_decomposes(aten.uniform.default)
def _uniform(x: Tensor, low: float = 0, high: float = 1) -> Any:
    return random_floats(x, fused.new_seed(), "Uniform", [low, high])


@_decomposes(aten.normal_functional.default)
def _normal(x: Tensor, mean: float = 0, std: float = 1) -> Any:
    if x.dtype == torch.float64 and std >= 0 and (mean, std) != (0, 1):  # Ours are floats.
        return _normal(x) * std + mean
    return random_floats(x, fused.new_seed(), "Normal", [mean, std])


@_decomposes(aten.exponential.default)
def _exponential(x: Tensor, rate: float = 1) -> Any:
    return random_floats(x, fused.new_seed(), "Exponential", [rate])


def _wide(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _widened(x: Tensor) -> Tensor:
    return torch.empty_like(x, dtype=_wide(x))


@_decomposes(aten.log_normal.default)
def _log_normal(x: Tensor, mean: float = 1, std: float = 2) -> Any:
    return _normal(_widened(x), mean, std).exp().to(x.dtype) if std > 0 else NotImplemented


@_decomposes(aten.cauchy.default)
def _cauchy(x: Tensor, median: float = 0, sigma: float = 1) -> Any:
    if not sigma > 0:
        return NotImplemented
    return (_uniform(_widened(x), -math.pi / 2, math.pi / 2).tan() * sigma + median).to(x.dtype)


@_decomposes(aten.geometric.default)
def _geometric(x: Tensor, p: float) -> Any:
    if not 0 < p < 1:
        return NotImplemented
    return _exponential(_widened(x), -math.log1p(-p)).ceil().to(x.dtype)


@_decomposes(aten.rand.default, aten.rand_like.default)
def _rand(model: Any, **options: Any) -> Any:
    return _uniform(_empty(model, **options))


@_decomposes(aten.randn.default, aten.randn_like.default)
def _randn(model: Any, **options: Any) -> Any:
    return _normal(_empty(model, **options))


@_decomposes(aten.normal.float_float)
def _normal_of_numbers(mean: float, std: float, shape: Any, **options: Any) -> Any:
    return _normal(_empty(shape, **options), mean, std)


@_decomposes(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def _normal_of_tensors(mean: Any, std: Any = 1.0) -> Any:
    model = mean if isinstance(mean, Tensor) else std
    mean, std = (
        x if isinstance(x, Tensor) else torch.full((), x, dtype=_wide(model)) for x in (mean, std)
    )
    like = model.new_empty(torch.broadcast_shapes(mean.shape, std.shape))
    return random_normals(like, fused.new_seed(), mean, std)


@_decomposes(aten.random.default, aten.random.to, getattr(aten.random, "from"))
def _integers(x: Tensor, *ends: Any) -> Any:
    if any(end is None for end in ends):
        return NotImplemented
    return random_integers(x, fused.new_seed(), [0, *ends] if len(ends) == 1 else [*ends])


@_decomposes(aten.randint.default, aten.randint.low)
def _randint(*arguments: Any, **options: Any) -> Any:
    *ends, shape = arguments
    if len(ends) == 1 and statically_known_true(ends[0] == fused.SEEDS):
        return NotImplemented
    return _integers(_empty(shape, torch.int64, **options), *ends)


@_decomposes(aten.randint_like.default, aten.randint_like.low_dtype)
def _randint_like(x: Tensor, *ends: Any, **options: Any) -> Any:
    return _integers(_empty(x, **options), *ends)


@_decomposes(aten.randperm.default)
def _randperm(n: Any, **options: Any) -> Any:
    return random_order(_empty([n], torch.int64, **options), fused.new_seed())


@_decomposes(aten.multinomial.default)
def _multinomial(weights: Tensor, count: Any, replacement: bool = False) -> Any:
    like = weights.new_empty((*weights.shape[:-1], count), dtype=torch.int64)
    return random_classes(like, fused.new_seed(), weights, replacement)


@_decomposes(aten.bernoulli.default)
def _bernoulli(p: Tensor) -> Any:
    return random_flags(p.new_empty(p.shape), fused.new_seed(), p)


@_decomposes(aten.bernoulli.Tensor)
def _bernoulli_of_tensor(x: Tensor, p: Tensor) -> Any:
    return random_flags(x, fused.new_seed(), p)


@_decomposes(aten.bernoulli.p)
def _bernoulli_of_number(x: Tensor, p: float) -> Any:
    if not 0 <= p <= 1:
        return NotImplemented
    return fused.keep_mask(fused.new_seed(), x.shape, 1 - p).to(x.dtype)


@_decomposes(aten.native_dropout.default)
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if not 0 <= p <= 1 or not (x.is_floating_point() or train is False):
        return NotImplemented
    if train is False:
        return x.clone(), x.new_ones(x.shape, dtype=torch.bool)
    keep = fused.keep_mask(fused.new_seed(), x.shape, p)
    return x * keep * (1 / (1 - p) if p < 1 else 0), keep


@_decomposes(aten.native_dropout_backward.default)
def _dropout_backward(dy: Tensor, keep: Tensor, scale: float) -> Any:
    return dy * keep * scale


@_decomposes(aten.rrelu_with_noise_functional.default)
def _rrelu(
    x: Tensor,
    noise: Tensor,
    lower: Any = 1 / 8,
    upper: Any = 1 / 3,
    training: bool = False,
    _: Any = None,
) -> Any:
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = _uniform(x, lower, upper).masked_fill(~(x <= 0), 1)
    return x * slopes, slopes
