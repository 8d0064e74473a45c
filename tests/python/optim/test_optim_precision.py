"""Master weights, Kahan and stochastic rounding, and narrow state."""

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    MODES,
    assert_same,
    each_class_and_mode,
    exact,
    make,
    params_of,
    snapshot,
    train,
    weights,
    with_gradient,
)
from torch import nn
from torch.testing import assert_close

from opsnn.optim import ASGD, SGD, Adam, AdamW, RMSprop

SHAPES = [(41, 103), (300,), (), (0, 3)]
FALLS_BACK = (1,) * 7 + (41, 103)
each_half = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])


def step_beside_float64(optimizer, name, mode):
    """One step, which must be torch's own from the same values, to within one stored spacing."""
    params = params_of(optimizer)
    starts = [exact(optimizer, param) for param in params]
    twins = [start.pop("weight") for start in starts]
    oracle = optimizer._torch_class(twins, **ALL_OPTIONS[name])
    for param, twin, start in zip(params, twins, starts, strict=True):
        param.grad = torch.randn_like(param)
        twin.grad, oracle.state[twin] = param.grad.double().clone(), start
    if "max_grad_norm" in MODES[mode]:
        nn.utils.clip_grad_norm_(twins, 1.0)
    optimizer.step()
    oracle.step()
    for start in starts if name == "SGD" else ():
        start["step"] += 1  # Torch's keeps no count.
    for param, twin in zip(params, twins, strict=True):
        state = optimizer.state[param]
        for key, got in exact(optimizer, param).items():
            want, dtype = oracle.state[twin].get(key, twin), state.get(key, param).dtype
            spacing = 2**-3 if dtype is torch.uint8 else torch.finfo(dtype).eps
            largest = float(want.abs().max()) if want.numel() else 0  # Terms may cancel.
            floor = 2**-15 * largest if dtype is torch.uint8 else 0
            if key == "weight" and ("master" in state or "compensation" in state):
                spacing = 2**-22 if "master" in state else 2**-14
                assert_close(
                    param.detach().double(), got, rtol=torch.finfo(dtype).eps / 2, atol=1e-7
                )
            if key == "weight" and name == "LAMB" and state["exp_avg"].dtype is not torch.float32:
                floor = 2e-3 if state["exp_avg"].dtype is torch.uint8 else 1e-4  # Its second pass.
            assert_close(got, want, rtol=spacing + 1e-6, atol=floor + 2**-22 * largest)


@each_class_and_mode
def test_a_step_is_torchs_in_float64(name, mode):
    groups = [
        {"params": weights(*SHAPES, FALLS_BACK, dtype=torch.bfloat16) + weights((4100,))},
        {"params": weights((4100,), dtype=torch.float16) + weights((9,), dtype=torch.float64)},
    ]
    optimizer = train(make(name, groups, **MODES[mode]), 1)
    for _ in range(2):
        step_beside_float64(optimizer, name, mode)
    assert [(each.group, each.index) for each in optimizer.last_step.fallbacks] == [(0, 4)]


@each_half
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_masters_are_float32_training_exactly(name, dtype):
    narrow = weights(*SHAPES, dtype=dtype)
    wide = [nn.Parameter(param.detach().float()) for param in narrow]
    ours, theirs = make(name, narrow, master_weights=True), make(name, wide)
    for _ in range(4):
        for param, twin in zip(narrow, wide, strict=True):
            param.grad = torch.randn_like(param)
            twin.grad = param.grad.float()
        ours.step()
        theirs.step()
    for param, twin in zip(narrow, wide, strict=True):
        expected = {"step": torch.tensor(4.0), "master": twin.detach()} | theirs.state[twin]
        assert_same(ours.state[param], expected)
        assert_same(param.detach(), twin.detach().to(dtype))


@pytest.mark.parametrize("shape", [(600,), (1,) * 8 + (600,)])
def test_a_write_from_outside_wins_over_the_master(shape):
    param = with_gradient(torch.ones(shape), torch.ones(shape), torch.bfloat16)
    optimizer = SGD([param], lr=2**-12, master_weights=True)
    optimizer.step()
    param.data.view(-1)[::2] = 3
    optimizer.step()
    assert optimizer.state[param]["master"].flatten().tolist() == [3 - 2**-12, 1 - 2**-11] * 300


@each_half
@pytest.mark.parametrize("mode", ["master", "kahan", "stochastic"])
def test_weights_do_not_stall(mode, dtype):
    param = with_gradient(torch.ones(4096), torch.zeros(4096), dtype)
    optimizer = AdamW([param], lr=1e-3, weight_decay=0.1, **MODES[mode])
    for _ in range(1000):
        optimizer.step()
    assert_close(param.detach().double().mean().item(), 0.9048, rtol=0, atol=2e-3)


@pytest.mark.parametrize("mode", ["kahan", "stochastic", "bf16 state", "8-bit"])
def test_second_moments_do_not_stall(mode):
    param = with_gradient(torch.ones(4096), torch.ones(4096), torch.bfloat16)
    optimizer = Adam([param], **MODES[mode])
    for _ in range(3000):
        optimizer.step()
    assert_close(exact(optimizer, param)["exp_avg_sq"].mean().item(), 0.9503, rtol=0, atol=0.01)


@pytest.mark.parametrize("rank", [1, 9])
@pytest.mark.parametrize(
    ("dtype", "start", "spacing"),
    [(torch.bfloat16, -1.5, 2**-7), (torch.float16, 1.5, 2**-10), (torch.float16, 2**-20, 2**-24)],
)
def test_stochastic_rounding_is_fair_and_fresh(dtype, start, spacing, rank):
    shape = (1,) * (rank - 1) + (1 << 16,)
    params = [with_gradient(torch.full(shape, start), -torch.ones(shape), dtype) for _ in range(2)]
    optimizer = SGD(params, lr=spacing / 4, rounding="stochastic")
    rises = []
    for _ in range(2):
        optimizer.step()
        for param in params:
            rises.append((param.detach().double().flatten() - start) / spacing)
            param.data.fill_(start)
    rises += [rises[0].roll(1), rises[0].roll(16), rises[0].roll(256)]
    for rise in rises:
        assert set(rise.unique().tolist()) == {0, 1} and abs(rise.mean() - 0.25) < 0.01
    assert (torch.corrcoef(torch.stack(rises)) - torch.eye(7)).abs().max() < 0.02


def test_the_seed_chooses_the_random_bits():
    def trained(seed):
        params = [nn.Parameter(torch.ones(999, dtype=torch.bfloat16))]
        return snapshot(train(AdamW(params, rounding="stochastic", rounding_seed=seed)))[0][0]

    assert trained(-5).equal(trained(-5)) and not trained(-5).equal(trained(1 << 70))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["AdamW", "LAMB"])
def test_bits_depend_on_neither_threads_nor_strides(name, mode, request):
    usual = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    start, results = torch.randn(301, 333).bfloat16(), []
    for threads, gap in ((1, 1), (3, 1), (2, 2)):
        torch.set_num_threads(threads)
        param = nn.Parameter(
            torch.zeros(301, 333 * gap, dtype=torch.bfloat16)[:, ::gap].copy_(start)
        )
        options = {"amsgrad": False} if name == "AdamW" else {}
        results.append(snapshot(train(make(name, [param], **MODES[mode], **options))))
    assert_same(results[1:], [results[0]] * 2)


def test_8_bit_blocks_follow_the_shape_and_not_the_memory():
    plain, last = (nn.Parameter(torch.ones(9, 8, 8, 9)) for _ in range(2))
    last.data = last.data.contiguous(memory_format=torch.channels_last)
    assert_same(*(snapshot(train(AdamW([p], state_dtype=torch.uint8))) for p in (plain, last)))


def test_8_bit_state_is_small_and_spares_small_tensors():
    optimizer = train(AdamW(weights((768, 768), (4095,)), state_dtype=torch.uint8))
    large, small = snapshot(optimizer)[1]
    assert sum(value.nbytes for value in large.values()) <= 2.03 * 768 * 768
    assert {value.dtype for value in small.values()} == {torch.float32}


@pytest.mark.parametrize("shape", [(4096,), (1,) * 8 + (4096,)])
def test_extremes_in_a_block_harm_only_themselves(shape):
    gradient = torch.ones(4096)
    gradient[:6] = torch.tensor([torch.nan, torch.inf, 0, 1e-7, 1e-30, 100])
    param = with_gradient(torch.ones(shape), gradient.view(shape))
    optimizer = Adam([param], lr=0.01, state_dtype=torch.uint8)
    optimizer.step()
    param.grad.zero_()
    optimizer.step()
    weight = param.detach().flatten()
    assert weight[:2].isnan().all() and weight[2] == 1
    # A second moment that is too small for its block must not make the step longer.
    assert ((weight[3:5] > 0.98) & (weight[3:5] <= 1)).all()
    assert_close(weight[5:], torch.full((4091,), 0.9833), rtol=0, atol=2e-3)


@pytest.mark.parametrize("mode", ["master", "kahan", "stochastic"])
@each_half
def test_special_weights_stay_what_they_are(mode, dtype):
    values = [torch.inf, -torch.inf, torch.nan, torch.finfo(dtype).max, 0.0] * 60
    param = with_gradient(values, [0] * 300, dtype)
    optimizer = SGD([param], **MODES[mode])
    for _ in range(3):
        optimizer.step()
    assert_same(param.detach(), torch.tensor(values, dtype=dtype))


def test_options_written_into_a_group_convert_its_state():
    optimizer = train(AdamW(weights((5000,), (5000,), dtype=torch.bfloat16)))
    group, (stepped, idle) = optimizer.param_groups[0], params_of(optimizer)
    idle.grad = None
    for options, extra in (
        (MODES["kahan"] | MODES["8-bit"], {"compensation", "block_offsets"}),
        ({"rounding": "nearest", "master_weights": True, "state_dtype": None}, {"master"}),
        ({"master_weights": False}, set()),
    ):
        before = exact(optimizer, idle)
        group.update(options)
        optimizer.step()
        assert optimizer.last_step.native == 1
        for param in (stepped, idle):
            assert optimizer.state[param].keys() == {"step", "exp_avg", "exp_avg_sq", *extra}
        assert_close(exact(optimizer, idle), before, rtol=2**-4, atol=1e-5)


def test_masters_appear_when_the_model_is_narrowed():
    model = nn.Linear(3, 2)
    optimizer = train(AdamW(model.parameters(), master_weights=True))
    assert "master" not in optimizer.state[model.weight]
    model.bfloat16()
    assert "master" in train(optimizer).state[model.weight] and optimizer.last_step.native == 2


def test_sparse_gradients_reach_the_master():
    table = nn.Embedding(50, 4, sparse=True, _weight=torch.ones(50, 4, dtype=torch.bfloat16))
    optimizer = SGD(table.parameters(), lr=2**-12, master_weights=True, max_grad_norm=100.0)
    for _ in range(2):
        optimizer.zero_grad()
        table(torch.tensor([1, 1])).sum().backward()
        optimizer.step()
    assert optimizer.last_step.grad_norm == 4
    assert optimizer.state[table.weight]["master"][:3, 0].tolist() == [1, 1 - 2**-10, 1]


@pytest.mark.parametrize(
    ("kind", "options", "named"),
    [
        (AdamW, {"rounding": "up"}, "rounding: expected 'nearest', 'kahan' or 'stochastic'"),
        (AdamW, {"master_weights": 1}, "master_weights: expected True or False"),
        (AdamW, {"rounding_seed": 0.5}, "rounding_seed: expected an int"),
        (AdamW, {"master_weights": True, "rounding": "kahan"}, "master_weights.*rounding='kahan'"),
        (AdamW, {"rounding": "stochastic", "differentiable": True}, "rounding.*differentiable"),
        (RMSprop, {"centered": True, "state_dtype": torch.uint8}, "state_dtype.*centered"),
        (RMSprop, {"centered": True, "state_dtype": torch.bfloat16}, "state_dtype.*centered"),
        (ASGD, {"state_dtype": torch.uint8}, "state_dtype.*ASGD"),
    ],
)
def test_bad_options_are_refused_at_construction(kind, options, named):
    with pytest.raises(ValueError, match=named):
        kind(weights(3), **options)
    optimizer = kind(weights(3))
    with pytest.raises(ValueError, match=named):
        optimizer.add_param_group({"params": weights(3), **options})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize("rounding", [None, "kahan", "stochastic"])
def test_centered_rmsprop_keeps_a_small_variance(rounding):
    param = nn.Parameter(torch.zeros(512, dtype=torch.bfloat16))
    optimizer = RMSprop([param], lr=1e-4, centered=True, rounding=rounding)
    for _ in range(500):
        param.grad = (1 + 0.1 * torch.randn(512)).bfloat16()
        optimizer.step()
    # A step is about lr over the deviation of 0.1. Over a variance that rounds to 0, it is 1e4.
    assert param.detach().abs().max() < 500 * 1e-3


def test_a_group_that_opts_out_keeps_its_keys_through_a_checkpoint():
    groups = [{"params": weights(3)}, {"params": weights(3), "state_dtype": None}]
    optimizer = train(AdamW(groups, state_dtype=torch.uint8), 1)
    keys = [set(group) for group in optimizer.param_groups]
    optimizer.load_state_dict(optimizer.state_dict())
    assert [set(group) for group in optimizer.param_groups] == keys


def test_a_group_may_not_ask_for_clipping_of_its_own():
    with pytest.raises(ValueError, match="max_grad_norm holds for the whole optimizer"):
        AdamW([{"params": weights(3), "max_grad_norm": 1.0}])
