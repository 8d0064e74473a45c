"""A tensor in a private format gives right values, or an error."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
import torch_npu

NCHW, ND, NC1HWC0, FRACTAL_Z, NZ = 0, 2, 3, 4, 29


@pytest.fixture(autouse=True)
def private_formats(soc):
    """The 950 has no such switch, and casts regardless."""
    if "950" not in soc:
        torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False


def whole_numbers(*shape, dtype=torch.float16):
    """Their products are exact in every dtype."""
    return torch.randint(-3, 4, shape).to(dtype)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8], ids=str
)
@pytest.mark.parametrize("label", [NZ, NC1HWC0, FRACTAL_Z])
def test_a_cast_there_and_back(dtype, label):
    x = whole_numbers(2, 3, 20, 35, dtype=dtype)
    cast = torch_npu.npu_format_cast(x.npu(), label)
    assert torch_npu.get_npu_format(cast) == label
    assert torch.equal(cast.cpu(), x)
    back = torch_npu.npu_format_cast(cast, ND)
    assert torch_npu.get_npu_format(back) in (ND, NCHW)
    assert torch.equal((back + 1).cpu(), x + 1)


def test_a_cast_of_float8(soc):
    if "950" not in soc:
        pytest.skip("only the 950 has float8")
    x = whole_numbers(20, 35, dtype=torch.float8_e4m3fn)
    assert torch.equal(torch_npu.npu_format_cast(x.npu(), NZ).cpu().float(), x.float())


def test_a_cast_in_place():
    x = whole_numbers(20, 35)
    on_device = x.npu()
    torch_npu.npu_format_cast_(on_device, NZ)
    assert torch_npu.get_npu_format(on_device) == NZ
    assert torch.equal(on_device.cpu(), x)


def test_with_private_formats_off_a_cast_keeps_the_values():
    torch.npu.config.allow_internal_format = False
    x = whole_numbers(20, 35)
    assert torch.equal(torch_npu.npu_format_cast(x.npu(), NZ).cpu(), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_products_with_a_weight_in_nz(dtype):
    x, weight, bias = (whole_numbers(*each, dtype=dtype) for each in [(5, 24), (40, 24), (40,)])
    expected = x.double() @ weight.double().T
    rows, columns = (
        torch_npu.npu_format_cast(w.npu(), NZ) for w in (weight, weight.T.contiguous())
    )
    assert torch.equal((x.npu() @ columns).cpu().double(), expected)
    assert torch.equal(F.linear(x.npu(), rows).cpu().double(), expected)
    assert torch.equal(F.linear(x.npu(), rows, bias.npu()).cpu().double(), expected + bias)


def assigned(x, value):
    x[3:5] = value
    return x


USES = {
    "first rows": lambda x: x[:4],
    "later rows": lambda x: x[3:7],
    "a row": lambda x: x[5],
    "columns": lambda x: x[:, 2:9],
    "transpose": lambda x: x.T,
    "dense transpose": lambda x: x.T.contiguous(),
    "reshape": lambda x: x.reshape(35, 20),
    "clone": lambda x: x.clone(),
    "float": lambda x: x.float(),
    "sum": lambda x: x + x,
    "copy from": lambda x: torch.empty(x.shape, dtype=x.dtype, device=x.device).copy_(x),
    "copy into": lambda x: x.copy_(torch.arange(700).view(20, 35).half()),
    "copy into rows": lambda x: assigned(x, torch.arange(70).view(2, 35).half()),
    "fill rows": lambda x: assigned(x, 9),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", USES)
def test_no_use_of_a_cast_tensor_gives_wrong_values(use):
    x = whole_numbers(20, 35)
    cast = torch_npu.npu_format_cast(x.npu(), NZ)
    with contextlib.suppress(RuntimeError):
        assert torch.equal(USES[use](cast).cpu(), USES[use](x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", list(USES)[:7])
def test_no_cast_of_a_view_gives_wrong_values(use):
    x = whole_numbers(20, 35)
    view = USES[use](x.npu())
    with contextlib.suppress(RuntimeError):
        assert torch.equal(torch_npu.npu_format_cast(view, NZ).cpu(), USES[use](x))


def test_an_optional_tensor_of_a_dtype_that_we_lack_is_not_taken_for_absent():
    codes = whole_numbers(4, 32, dtype=torch.int8).npu()
    scale = torch.ones(32).npu()
    offset = torch.full((32,), 128, dtype=torch.uint8).view(torch.float8_e8m0fnu).npu()
    with pytest.raises(RuntimeError, match="offset: expected a dtype that opsnn has"):
        torch_npu.npu_anti_quant(codes, scale, offset=offset)
