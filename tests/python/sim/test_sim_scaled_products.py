"""Products in groups, and products of codes, on the matrix unit."""

import pytest
import torch
from sim_support import SMALL, explain, kinds, share_of_roofline, simulate

PLANS = [
    {},
    {"cores": 1, "tileM": 16, "tileN": 32, "tileK": 32, "buffers": 1},
    {"cores": 5, "tileM": 7, "tileN": 19, "tileK": 45, "stripRows": 3, "buffers": 3},
]


def whole(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-7, 8, shape).to(dtype)


def in_words(codes):
    """Eight 4-bit codes of each row in an int32."""
    pairs = codes.view(torch.uint8) & 15
    return (pairs[:, 0::2] | pairs[:, 1::2] << 4).view(torch.int32)


@pytest.mark.parametrize("plan", PLANS)
def test_the_list_decides_the_groups_when_the_call_runs(plan):
    x, w, bias, out = whole(90, 70), whole(4, 70, 50), whole(4, 50), torch.ones(90, 50)
    ends = torch.tensor([3, 3, 60, 81])
    simulate("GroupedMatmulV5", [x], [w], [bias], groupList=ends, splitItem=3, out=[out], plan=plan)
    experts = torch.bucketize(torch.arange(81), ends, right=True)
    expected = (x[:81, None].double() @ w[experts].double())[:, 0] + bias[experts]
    assert torch.equal(out[:81].double(), expected)
    assert not out[81:].any()


def test_a_bad_list_is_refused_and_writes_nothing():
    x, w, out = whole(90, 70), whole(2, 70, 50), torch.zeros(90, 50)
    with pytest.raises(ValueError, match=r"groupList: expected an end of 40 to 90 in entry 1"):
        simulate(
            "GroupedMatmulV5", [x], [w], groupList=torch.tensor([40, 91]), splitItem=3, out=[out]
        )
    assert not out.any()


@pytest.mark.parametrize("plan", PLANS)
def test_groups_of_int4_need_not_end_where_tiles_do(plan):
    x, codes = whole(20, 200), whole(200, 48, dtype=torch.int8)
    scale, offset = whole(5, 48) / 4, whole(5, 48)
    by_depth = [numbers.double().repeat_interleave(40, 0) for numbers in (scale, offset)]
    out = torch.empty(20, 48)
    options = {"groupSize": 40, "out": out, "plan": plan}

    simulate("WeightQuantBatchMatmulV2", x, in_words(codes), scale, offset, **options)
    assert torch.equal(out.double(), x.double() @ ((codes + by_depth[1]) * by_depth[0]))

    left = x.to(torch.int8)
    simulate("QuantMatmulV5", left, in_words(codes), None, scale, x2Offset=offset, **options)
    assert torch.equal(out.double(), x.double() @ ((codes - by_depth[1]) * by_depth[0]))


def test_int32_sums_are_exact_through_small_buffers():
    a, b = (torch.randint(100, 128, shape, dtype=torch.int8) for shape in [(9, 3000), (3000, 21)])
    out = torch.empty(9, 21, dtype=torch.int32)
    assert explain("QuantMatmulV5", a, b, out=out, device=SMALL)["kernel"] == "exact_tiles"
    simulate("QuantMatmulV5", a, b, out=out, device=SMALL)
    assert torch.equal(out.double(), a.double() @ b.double())


def default_plans():
    def codes(*shape):
        return torch.empty(shape, dtype=torch.int8)

    x, scale = torch.empty(2048, 2048, dtype=torch.float16), torch.empty(2048)
    experts = {"groupList": torch.empty(8, dtype=torch.int64), "splitItem": 3}
    return [
        (0.6, "GroupedMatmulV5", ([x], [x.expand(8, -1, -1)]), experts),
        (0.6, "WeightQuantBatchMatmulV2", (x, codes(2048, 2048), scale.half()), {}),
        (0.4, "WeightQuantBatchMatmulV2", (x[:1], codes(2048, 2048), scale.half()), {}),
        (0.5, "QuantMatmulV5", (codes(2048, 2048), codes(2048, 2048), scale, scale), {}),
        (
            0.2,
            "QuantizedLinear",
            (x[:128], codes(96, 64, 4, 16, 4), torch.empty(96, 64, 16), None, 1536),
            {},
        ),
    ]


@pytest.mark.parametrize(("least", "name", "arguments", "options"), default_plans())
def test_default_plans_draw_no_warning(least, name, arguments, options):
    report = explain(name, *arguments, **options)
    assert kinds(report) == []
    assert share_of_roofline(report) > least
