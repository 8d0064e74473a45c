"""torch_npu's quantization and its quantized products, against float64 on the CPU."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu

HALVES = [torch.float16, torch.bfloat16]
FLOAT8S = [torch.float8_e4m3fn, torch.float8_e5m2]
INT4 = torch.quint4x2


def call(name, *arguments, **keywords):
    def moved(x):
        return x.npu() if torch.is_tensor(x) else x

    function = getattr(torch_npu, f"npu_{name}")
    results = function(*map(moved, arguments), **{k: moved(v) for k, v in keywords.items()})
    if torch.is_tensor(results):
        return results.cpu()
    return [None if result is None else result.cpu() for result in results]


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def integers(*shape, bits=8):
    return torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, dtype=torch.int8)


def packed(codes):
    return (codes[..., ::2] & 15 | codes[..., 1::2] << 4).contiguous().view(torch.int32)


def unpacked(words):
    pairs = words.contiguous().view(torch.int8)
    return torch.stack([pairs << 4 >> 4, pairs >> 4], -1).flatten(-2)


def assert_codes(given, exact, bits=8, error=1e-4):
    """Exact, except within float32's error of a tie."""
    if given.dtype in FLOAT8S:
        most = torch.finfo(given.dtype).max
        ends = [
            (exact * (1 + e)).clamp(-most, most).to(given.dtype).double() for e in (-2e-6, 2e-6)
        ]
    else:
        given, end = unpacked(given) if bits == 4 else given, 2 ** (bits - 1)
        ends = [(exact + e).round().clamp(-end, end - 1) for e in (-error, error)]
    assert given.shape == exact.shape
    assert ((given.double() == ends[0]) | (given.double() == ends[1])).all()


def assert_near(given, exact, dtype=torch.float32):
    assert given.dtype == dtype
    step = max(torch.finfo(dtype).eps / 2, 2e-6)
    torch.testing.assert_close(given.double(), exact, rtol=step, atol=2e-6 * exact.abs().max())


def assert_dynamic(codes, scale, exact, most=127):
    step = exact.abs().amax(-1, keepdim=True) / most
    assert_near(scale, step.squeeze(-1))
    assert_codes(codes, (exact / step).nan_to_num(0), 4 if most == 7 else 8)


def normalized(x, gamma):
    return F.rms_norm(x.double(), gamma.shape, gamma.double(), 1e-6)


@pytest.fixture
def on_950(soc):
    if "950" not in soc:
        pytest.skip("only the 950 has this mode")


@pytest.fixture
def private_formats():
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32])
def test_static_quantization(dtype):
    x, scale, zero = randn(3, 5, 24, dtype=dtype), torch.rand(24) * 90 + 1, randn(24)
    assert_codes(
        call("quantize", x, scale, zero, torch.qint8, -1, False), x.double() * scale + zero
    )
    given = call("quantize", x, scale[:5], None, torch.qint8, -2, False)
    assert_codes(given, x.double() * scale[:5, None])
    assert_codes(call("quantize", x, scale / 9, None, INT4, -1, False), x.double() * (scale / 9), 4)
    given = call("quantize", x, 1 / scale, zero.int(), torch.qint8, -1)
    assert_codes(given, x.double() / (1 / scale) + zero.int())


def test_ties_go_to_even_and_extremes_are_clamped():
    x = torch.tensor([0.5, 1.5, -2.5, 126.5, 127.5, -1e30, torch.inf, torch.nan])
    given = call("quantize", x, torch.ones(1), None, torch.qint8, -1, False)
    assert given.tolist() == [0, 2, -2, 126, 127, -128, 127, 0]


def test_a_long_row_is_coded_in_pieces():
    x, scale = randn(2, 40_008), torch.rand(40_008) * 5
    codes = call("quantize", x, scale, None, INT4, -1, False)
    assert_codes(codes, x.double() * scale, 4)
    assert_near(call("anti_quant", codes, scale), unpacked(codes) * scale.double(), torch.float16)


@pytest.mark.parametrize("code", FLOAT8S)
def test_8_bit_floats(code, on_950):
    x, scale = randn(6, 40, dtype=torch.bfloat16), torch.rand(40) * 400 + 1
    assert_codes(call("quantize", x, 1 / scale, None, code, -1), x.double() / (1 / scale))
    assert_codes(codes := call("quantize", x, scale, None, code, -1, False), x.double() * scale)
    given = call("anti_quant", codes, 1 / scale, dst_dtype=torch.bfloat16)
    assert_near(given, codes.double() * (1 / scale), torch.bfloat16)
    assert_dynamic(*call("dynamic_quant", x, dst_type=code), x.double(), torch.finfo(code).max)


@pytest.mark.parametrize("dtype", HALVES)
def test_anti_quant(dtype):
    codes, scale, offset = integers(5, 24, bits=4), randn(24), randn(24)
    for x in codes, packed(codes):
        given = call("anti_quant", x, scale, offset=offset, dst_dtype=dtype)
        assert_near(given, (codes + offset.double()) * scale, dtype)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("code", "most"), [(torch.int8, 127), (INT4, 7)])
def test_dynamic_quantization(dtype, code, most):
    x, smooth = randn(2, 4, 72, dtype=dtype), randn(3, 72, dtype=dtype)
    x[0, 1] = 0
    assert_dynamic(*call("dynamic_quant", x, dst_type=code), x.double(), most)
    groups = {"smooth_scales": smooth, "group_index": torch.tensor([3, 3, 8]).int()}
    exact = x.double() * smooth[[0, 0, 0, 2, 2, 2, 2, 2]].view(x.shape)
    assert_dynamic(*call("dynamic_quant", x, dst_type=code, **groups), exact, most)

    x = x[1].double()
    codes, scale, offset = call("dynamic_quant_asymmetric", x.to(dtype), dst_type=code)
    step = (x.amax(1) - x.amin(1)) / (2 * most + 1)
    assert_near(scale, step)
    torch.testing.assert_close(offset.double(), most - x.amax(1) / step, rtol=0, atol=1e-4)
    assert_codes(codes, most + (x - x.amax(1, True)) / step[:, None], 4 if most == 7 else 8)


def test_rows_without_a_span_come_back():
    x = torch.tensor([[0.0] * 8, [3.0] * 8, [-0.25] * 8]).half()
    codes, scale, offset = call("dynamic_quant_asymmetric", x)
    assert_near((codes - offset[:, None]) * scale[:, None], x.double())


def test_nan_reaches_its_row_s_scale_alone():
    x = randn(3, 50, dtype=torch.float16)
    x[1, 49] = torch.nan
    assert call("dynamic_quant", x)[1].isnan().tolist() == [False, True, False]


def test_dynamic_quantization_per_channel_and_per_tensor():
    x = randn(2, 5, 24, dtype=torch.float16)
    codes, scale = call("dynamic_quant", x, quant_mode="perchannel")
    assert_dynamic(codes.mT, scale, x.double().mT)
    codes, scale = call("dynamic_quant", x, quant_mode="pertensor")
    assert_dynamic(codes.view(1, -1), scale, x.double().view(1, -1))
    with pytest.raises(RuntimeError, match="dstTypeMax: expected 0"):
        call("dynamic_quant", x, dst_type_max=15.0)


def test_groups_and_blocks():
    x, scale, offset = randn(6, 256, dtype=torch.float16), randn(2, 256) * 30, randn(1)
    given = call("group_quant", x, scale, torch.tensor([2, 6]), offset=offset)
    assert_codes(given, x.double() * scale[[0, 0, 1, 1, 1, 1]] + offset)
    with pytest.raises(RuntimeError, match="groupIndex: expected an end from 2 to 6"):
        call("group_quant", x, scale, torch.tensor([2, 7]))
    codes, scale = call("dynamic_block_quant", x)
    assert_dynamic(codes.view(6, 2, 128), scale, x.double().view(6, 2, 128))


@pytest.mark.parametrize("dtype", HALVES)
def test_norms(dtype):
    x, other, (gamma, beta) = *randn(2, 5, 72, dtype=dtype), randn(2, 72, dtype=dtype)
    step, zero, total = torch.rand(72) / 20 + 0.02, integers(72, bits=4), x.double() + other
    given = call("rms_norm_quant", x, gamma, beta, step[:1].to(dtype), zero[:1])
    assert_codes(given, (normalized(x, gamma) + beta) / step[:1].to(dtype) + zero[:1])

    codes, _, out = call("add_rms_norm_quant", x, other, gamma, step, zero.int())
    assert_codes(codes, normalized(total, gamma) / step + zero)
    assert_near(out, total, dtype)
    exact = normalized(total, gamma) + beta
    arguments = x, other, gamma, 1 / step, None, beta, step * 99, zero.int()
    first, second, _ = call("add_rms_norm_quant", *arguments, div_mode=False)
    assert_codes(first, exact * (1 / step))
    assert_codes(second, exact * (step * 99) + zero)

    codes, _, out, scale, _ = call("add_rms_norm_dynamic_quant", x, other, gamma, beta=beta)
    assert_dynamic(codes, scale, exact)
    assert_near(out, total, dtype)
    options = {"smooth_scale2": beta, "output_mask": [True, True], "y_dtype": INT4}
    first, second, _, *scales = call("add_rms_norm_dynamic_quant", x, other, gamma, **options)
    assert_dynamic(first, scales[0], normalized(total, gamma), 7)
    assert_dynamic(second, scales[1], normalized(total, gamma) * beta, 7)


@pytest.mark.parametrize("dtype", HALVES)
def test_activations(dtype):
    x, smooth = randn(6, 80, dtype=dtype), randn(2, 40)
    left, right = x.double().chunk(2, -1)
    groups = {"smooth_scales": smooth, "group_index": torch.tensor([2, 6]).int()}
    exact = F.silu(right) * left * smooth[[0, 0, 1, 1, 1, 1]]
    codes, scale = call("swiglu_quant", x, quant_mode=1, **groups)
    assert_dynamic(codes, 1 / scale, exact)
    codes, _ = call("swiglu_quant", x, offsets=smooth * 0 + 1, dst_type=INT4, **groups)
    assert_codes(codes, exact + 1, 4)

    assert_dynamic(*call("gelu_quant", x), F.gelu(x.double()))
    factor = randn(80, dtype=dtype) * 30
    codes, _ = call("gelu_quant", x, input_scale=factor, approximate="tanh", quant_mode="static")
    assert_codes(codes, F.gelu(x.double(), approximate="tanh") * factor)
    given = call("gelu_quant", x, input_scale=factor, input_offset=factor)
    assert_dynamic(*given, F.gelu(x.double()) * factor)


def test_between_two_integer_products():
    x, tokens = torch.randint(-3000, 3000, (6, 64)).int(), torch.rand(6) + 0.5
    weights, smooth, rows = torch.rand(2, 64) / 300, randn(2, 32), [0, 0, 1, 1, 1]
    values = x[:5].double() * weights[rows] * tokens[:5, None]
    options = {"weight_scale": weights, "activation_scale": tokens, "quant_scale": smooth}
    options |= {"group_index": torch.tensor([2, 3]), "quant_mode": 1, "activate_left": True}
    codes, scale = call("dequant_swiglu_quant", x, **options)
    assert_dynamic(codes[:5], scale[:5], F.silu(values[:, :32]) * values[:, 32:] * smooth[rows])
    assert not codes[5].any()

    # As the 950, torch_npu passes the mode on only together with one of its newer arguments.
    codes, scale = call("dequant_swiglu_quant", x, swiglu_mode=1, activate_dim=-1, **options)
    gate, other = values[:, ::2].clamp(max=7), values[:, 1::2].clamp(-7, 7)
    exact = gate * torch.sigmoid(1.702 * gate) * (other + 1) * smooth[rows]
    assert_dynamic(codes[:5], scale[:5], exact)

    given = call("dequant_bias", x, weights[0], tokens, weights[1], output_dtype=torch.bfloat16)
    assert_near(given, x.double() * weights[0] * tokens[:, None] + weights[1], torch.bfloat16)


def cut(scale):
    """To the 19 bits that npu_trans_quant_param keeps."""
    return (scale.view(torch.int32) & -(2**13)).view(torch.float32).double()


def test_packed_scales():
    scale, offset = torch.tensor([1 + 3 / 4096, -2.0]), torch.tensor([-1.0, 999.0])
    expected = [0x3F800000 | 511 << 37 | 1 << 46, 0xC0000000 | 255 << 37 | 1 << 46]
    assert call("trans_quant_param", scale, offset).tolist() == expected
    assert call("trans_quant_param", scale, round_mode=1)[0] == 0x3F802000 | 1 << 46


@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize("transposed", [False, True])
def test_int8_products(rows, transposed):
    x, w = integers(2, rows, 136), integers(40, 136).T if transposed else integers(136, 40)
    scale, tokens, offset = randn(40) / 999, randn(rows), randn(40) * 9
    whole, bias = torch.randint(-9999, 9999, (40,)).int(), randn(40)
    sums = x.double() @ w.double()

    def product(scale, dtype, **options):
        return call("quant_matmul", x, w, scale, output_dtype=dtype, **options)

    assert torch.equal(product(scale, torch.int32, bias=whole), (sums + whole).int())
    assert_near(product(scale, torch.float16, bias=whole), (sums + whole) * cut(scale), torch.half)
    assert_near(product(scale.bfloat16(), torch.bfloat16), sums * scale.bfloat16(), torch.bfloat16)
    for dtype in HALVES:
        given = product(scale, dtype, pertoken_scale=tokens, bias=bias)
        assert_near(given, sums * scale * tokens[:, None] + bias, dtype)
    assert_codes(product(scale, torch.int8, offset=offset), sums * cut(scale) + offset)
    given = product(call("trans_quant_param", scale, offset), None)
    assert_codes(given, sums * cut(scale) + offset.round())


@pytest.mark.parametrize("rows", [2, 9])
def test_the_largest_sums_are_exact(rows):
    x, w = torch.full((rows, 65_535), -128).char(), torch.tensor([-128, 127]).char()
    given = call("quant_matmul", x, w.repeat(65_535, 1), torch.ones(1), output_dtype=torch.int32)
    assert given.tolist() == [[65_535 * 128 * 128, -65_535 * 128 * 127]] * rows


@pytest.mark.parametrize("rows", [1, 19])
def test_int4_products(rows):
    x, w, tokens = integers(rows, 512, bits=4), integers(512, 24, bits=4), randn(rows)
    options = {"pertoken_scale": tokens, "output_dtype": torch.float16}
    for weight in packed(w), packed(w.T).T:
        given = call("quant_matmul", packed(x), weight, scale := randn(24), **options)
        assert_near(given, x.double() @ w.double() * scale * tokens[:, None], torch.float16)

    scale, zero = randn(2, 24), integers(2, 24, bits=3).half()
    options |= {"pertoken_scale": tokens[:, None], "offset": zero, "group_sizes": [0, 0, 256]}
    weights = ((w.view(2, 256, 24) - zero.double()[:, None]) * scale[:, None]).view(w.shape)
    scale = scale.T.contiguous().T
    given = call("quant_matmul", packed(x), packed(w.T).T, scale, **options)
    assert_near(given, x.double() @ weights * tokens[:, None], torch.float16)


def test_products_with_a_step_before_or_after():
    x, w, scale, tokens = integers(5, 64), integers(64, 32), randn(32) / 9999, randn(5)
    exact = F.gelu(x.double() @ w.double() * scale * tokens[:, None])
    assert_near(call("quant_matmul_gelu", x, w, tokens, scale), exact, torch.float16)
    x[:, 0] = 127  # So that these are the codes of a multiple of them.
    x.clamp_(min=-127)
    given = call("quant_matmul_dequant", x.half() / 4, w.T.contiguous(), scale)
    assert_near(given, x.double() / 4 @ w.double() * scale, torch.float16)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("transposed", [False, True])
def test_quantized_weights(dtype, rows, transposed):
    x, w, bias = randn(rows, 128, dtype=dtype), integers(128, 40, bits=4), randn(40, dtype=dtype)
    stored = (w.T.contiguous() if transposed else w).npu()
    for weight in stored, torch_npu.npu_convert_weight_to_int4pack(stored.int()):
        weight = weight.T if transposed else weight
        for shape, group in ((1,), 0), ((40,), 0), ((2, 40), 64):
            scale, offset = randn(2, *shape, dtype=dtype)
            wide = w.double().view(-1, group or 128, 40) + offset.double().unsqueeze(
                -2 if group else 0
            )
            exact = x.double() @ (wide * scale.unsqueeze(-2 if group else 0)).view(w.shape) + bias
            options = {"bias": bias, "antiquant_group_size": group, "inner_precise": int(group > 0)}
            given = call("weight_quant_batchmatmul", x, weight, scale, offset, **options)
            assert_near(given, exact, dtype)


def test_quantized_weights_in_batches_and_into_codes():
    x, w, scale = randn(2, 3, 64).half(), integers(2, 64, 16), randn(1, 16).half() / 99
    exact, factor, offset = x.double() @ w.double() * scale, randn(16) * 5, randn(16) * 5
    assert_near(call("weight_quant_batchmatmul", x, w, scale), exact, torch.float16)
    given = call("weight_quant_batchmatmul", x[0], w[0], scale, None, factor, offset)
    assert_codes(given, exact[0] * cut(factor) + offset)


def test_weights_in_the_private_format(private_formats):
    x, w, scale = integers(3, 64), integers(64, 48), randn(48) / 999
    weight, exact = torch_npu.npu_format_cast(w.npu(), 29), x.double() @ w.double()
    assert torch_npu.get_npu_format(weight) == 29
    given = call("quant_matmul", x, weight, scale, output_dtype=torch.bfloat16)
    assert_near(given, exact * scale, torch.bfloat16)
    given = call("quant_matmul_gelu", x, weight, torch.ones(3), scale)
    assert_near(given, F.gelu(exact * scale), torch.float16)
    given = call("weight_quant_batchmatmul", x.half(), weight, scale.half())
    assert_near(given, exact * scale.half(), torch.float16)


def test_int4_weights_in_the_private_format(private_formats, on_950):
    x, w, scale = randn(3, 72).half(), integers(72, 40, bits=4), randn(1, 40).half()
    weight = torch_npu.npu_format_cast(w.int().npu(), 29, customize_dtype=torch.float16)
    weight = torch_npu.npu_convert_weight_to_int4pack(weight)
    given = call("weight_quant_batchmatmul", x, weight, scale)
    assert_near(given, x.double() @ w.double() * scale, torch.float16)


@pytest.mark.slow  # Importing torch_npu.contrib takes long.
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_modules():
    from torch_npu.contrib import module

    x, w, scale, bias = integers(3, 64), integers(16, 64), randn(16) / 99, integers(16).int()
    for kind in module.LinearQuant, module.LinearA8W8Quant:
        layer = kind(64, 16, output_dtype=torch.float16).npu()
        layer.weight.data, layer.scale.data, layer.bias.data = w.npu(), scale.npu(), bias.npu()
        exact = (x.double() @ w.double().T + bias) * cut(scale)
        assert_near(layer(x.npu()).cpu(), exact, torch.float16)
    layer = module.LinearWeightQuant(64, 16, bias=False).npu()
    layer.weight.data, layer.antiquant_scale.data = w.npu(), scale.half().npu()
    exact = x.double() @ w.double().T * scale.half()
    assert_near(layer(x.half().npu()).cpu(), exact, torch.float16)
