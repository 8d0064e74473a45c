"""The stored formats in torch's own operations, for checkpoints and for fallbacks."""

import torch
from torch import Tensor

BLOCK = 256
_INFINITE_RANK = 0x7F8
_RANK_SHIFT = 20


def _noise(like: Tensor, bits: int, generator: torch.Generator) -> Tensor:
    drawn = torch.randint(
        1 << bits, like.shape, generator=generator, dtype=torch.int32, device=generator.device
    )
    return drawn.to(like.device)


def round_to(values: Tensor, dtype: torch.dtype, generator: torch.Generator | None) -> Tensor:
    """From float32: at random if there is a generator, and otherwise to nearest."""
    if generator is None or dtype is torch.float32:
        return values.to(dtype)
    cut, least_normal = (16, 0.0) if dtype is torch.bfloat16 else (13, 2.0**-14)
    lift = (values.abs() < least_normal) * least_normal
    bits = (values.abs() + lift).view(torch.int32) + _noise(values, cut, generator)
    rounded = ((bits >> cut << cut).view(torch.float32) - lift).copysign(values)
    return torch.where(values.isnan(), values, rounded).to(dtype)


def in_blocks(tensor: Tensor) -> Tensor:
    return torch.nn.functional.pad(tensor.reshape(-1), (0, -tensor.numel() % BLOCK)).view(-1, BLOCK)


def _like(blocks: Tensor, model: Tensor) -> Tensor:
    values = blocks.view(-1)[: model.numel()].view(model.shape)
    return torch.empty_like(model, dtype=blocks.dtype).copy_(values)


def encode(
    values: Tensor, signed: bool, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Returns the 8-bit codes of float32 values, and the offset of each block."""
    top = 127 if signed else 255
    bits = in_blocks(values).view(torch.int32)
    ranks = (bits & 0x7FFFFFFF).clamp_(max=_INFINITE_RANK << _RANK_SHIFT)
    ranks += 1 << _RANK_SHIFT - 1 if generator is None else _noise(bits, _RANK_SHIFT, generator)
    ranks >>= _RANK_SHIFT
    largest = ranks.masked_fill(ranks == _INFINITE_RANK, 0).amax(1, keepdim=True)
    offsets = (largest - (top - 1)).clamp_(min=0)
    codes = (ranks - offsets).clamp_(0, top).to(torch.uint8)
    if signed:
        codes |= (bits < 0).to(torch.uint8) << 7
    else:
        codes.clamp_(min=(ranks > 0).to(torch.uint8))
    return _like(codes, values), offsets.view(-1).to(torch.int16)


def decode(codes: Tensor, offsets: Tensor, signed: bool) -> Tensor:
    top = 127 if signed else 255
    blocks = in_blocks(codes)
    places = blocks & top
    ranks = places.int() + offsets[: len(blocks), None]
    ranks.masked_fill_(places == top, _INFINITE_RANK).masked_fill_(places == 0, 0)
    magnitudes = (ranks << _RANK_SHIFT).view(torch.float32)
    return _like(torch.where(blocks > top, -magnitudes, magnitudes), codes)
