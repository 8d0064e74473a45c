"""What each optimizer should compute, in float64.

These follow the algorithms as PyTorch and TensorFlow publish them, and share nothing with the
library's formulas. Each takes the arguments of one list position as attributes in snake case
(`expAvgsRef` is `exp_avgs`; None if absent), and returns by the same names all that should change.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace as Arguments
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsnn import _native
from opsnn._definitions import Operator

Column = NDArray[np.float64]
# By parameter name: a column, a number, or None for an absent tensor.
Values = Mapping[str, Any]
Changes = dict[str, Any]
Reference = Callable[[Values], Changes]


def _adam_apply_one_with_decay(a: Arguments) -> Changes:
    second = a.input0**2 * a.mul3_x + a.input1 * a.mul2_x
    first = a.input2 * a.mul0_x + a.input0 * a.mul1_x
    weight = a.input3 - (first / (np.sqrt(second) + a.add2_y) + a.input3 * a.mul4_x) * a.input4
    return {"output0": second, "output1": first, "output2": weight}


def _apply_centered_rms_prop(a: Arguments) -> Changes:
    mg = a.rho * a.mg + (1 - a.rho) * a.grad
    ms = a.rho * a.ms + (1 - a.rho) * a.grad**2
    mom = a.momentum * a.mom + a.lr * a.grad / np.sqrt(np.maximum(ms - mg**2, 0) + a.epsilon)
    return {"var_out": a.var - mom, "mg_out": mg, "ms_out": ms, "mom_out": mom}


def _apply_adadelta(a: Arguments) -> Changes:
    accum = a.rho * a.accum + (1 - a.rho) * a.grad**2
    update = np.sqrt(a.accum_update + a.epsilon) / np.sqrt(accum + a.epsilon) * a.grad
    return {
        "var_out": a.var - a.lr * update,
        "accum_out": accum,
        "accum_update_out": a.rho * a.accum_update + (1 - a.rho) * update**2,
    }


def _apply_adam(a: Arguments) -> Changes:
    m = a.m + (a.grad - a.m) * (1 - a.beta1)
    v = a.v + (a.grad**2 - a.v) * (1 - a.beta2)
    alpha = a.lr * np.sqrt(1 - a.beta2_power) / (1 - a.beta1_power)
    ahead = a.grad * (1 - a.beta1) + a.beta1 * m if a.use_nesterov else m
    return {"var": a.var - ahead * alpha / (np.sqrt(v) + a.eps), "m": m, "v": v}


def _adamw_on_one(a: Arguments, power1: float, power2: float) -> Changes:
    g = -a.grad if a.maximize else a.grad
    m = a.beta1 * a.m + (1 - a.beta1) * g
    v = a.beta2 * a.v + (1 - a.beta2) * g**2
    state = {"m": m, "v": v}
    if a.amsgrad:
        v = state["v_max"] = np.maximum(a.v_max, v)
    update = m / (1 - power1) / (np.sqrt(v / (1 - power2)) + a.eps)
    return {"var": a.var - a.lr * a.weight_decay * a.var - a.lr * update, **state}


def _apply_adam_w(a: Arguments) -> Changes:
    return _adamw_on_one(a, a.beta1_power * a.beta1, a.beta2_power * a.beta2)


def _apply_adam_w_v2(a: Arguments) -> Changes:
    return _adamw_on_one(a, a.beta1 ** (a.step + 1), a.beta2 ** (a.step + 1))


def _moments(a: Arguments, g: Column, t: float) -> tuple[Column, Column, Changes]:
    """Adam's two, corrected for their bias, and the state that holds them."""
    m = a.beta1 * a.exp_avgs + (1 - a.beta1) * g
    v = a.beta2 * a.exp_avg_sqs + (1 - a.beta2) * g**2
    state = {"exp_avgs": m, "exp_avg_sqs": v}
    if getattr(a, "amsgrad", False):
        v = state["max_exp_avg_sqs"] = np.maximum(a.max_exp_avg_sqs, v)
    return m / (1 - a.beta1**t), v / (1 - a.beta2**t), state


def _with_decay(a: Arguments, g: Column) -> Column:
    """Without decay, a weight that is not finite leaves its gradient alone."""
    return g + a.weight_decay * a.params if a.weight_decay else g


def _decayed(a: Arguments) -> Any:
    return a.params - a.lr * a.decoupled_weight_decay * a.params


def _fused_adam(a: Arguments, g: Column) -> Changes:
    m_hat, v_hat, state = _moments(a, _with_decay(a, g), a.state_steps + 1)
    return {"params": a.params - a.lr * m_hat / (np.sqrt(v_hat) + a.eps), **state}


def _adam_step(a: Arguments, g: Column) -> Changes:
    m_hat, v_hat, state = _moments(a, _with_decay(a, g), a.steps + 1)
    return {"params": _decayed(a) - a.lr * m_hat / (np.sqrt(v_hat) + a.eps), **state}


def _nadam_step(a: Arguments, g: Column) -> Changes:
    g, t = _with_decay(a, g), a.steps + 1
    _, v_hat, state = _moments(a, g, t)
    mu, next_mu = (a.beta1 * (1 - 0.96 ** (s * a.momentum_decay) / 2) for s in (t, t + 1))
    product = state["mu_products"] = a.mu_products * mu
    m_hat = next_mu * state["exp_avgs"] / (1 - product * next_mu) + (1 - mu) * g / (1 - product)
    return {"params": _decayed(a) - a.lr * m_hat / (np.sqrt(v_hat) + a.eps), **state}


def _radam_step(a: Arguments, g: Column) -> Changes:
    t = a.steps + 1
    update, _, state = _moments(a, _with_decay(a, g), t)
    rho_inf = 2 / (1 - a.beta2) - 1
    rho = rho_inf - 2 * t * a.beta2**t / (1 - a.beta2**t)
    if rho > 5:
        r = np.sqrt((rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho))
        update = update * r * np.sqrt(1 - a.beta2**t) / (np.sqrt(state["exp_avg_sqs"]) + a.eps)
    return {"params": _decayed(a) - a.lr * update, **state}


def _lamb_step(a: Arguments, g: Column) -> Changes:
    m_hat, v_hat, state = _moments(a, g, a.steps + 1)
    u = m_hat / (np.sqrt(v_hat) + a.eps) + a.weight_decay * a.params
    trust = np.sqrt(np.sum(a.params**2) / np.sum(u**2)) if a.params.any() and u.any() else 1
    return {"params": a.params - a.lr * trust * u, **state}


def _lion_step(a: Arguments, g: Column) -> Changes:
    direction = np.nan_to_num(np.sign(a.beta1 * a.exp_avgs + (1 - a.beta1) * g))
    m = a.beta2 * a.exp_avgs + (1 - a.beta2) * g
    return {"params": _decayed(a) - a.lr * direction, "exp_avgs": m}


def _muon_step(a: Arguments, g: Column) -> Changes:
    """The iteration keeps the singular vectors, and maps each singular value by itself."""
    if g.size == 0:
        return {}
    m = a.momentum * a.momentum_buffers + (1 - a.momentum) * g
    u = a.momentum * m + (1 - a.momentum) * g if a.nesterov else m
    u = u / np.maximum(np.linalg.norm(u), a.eps)
    if np.isfinite(u).all():
        left, values, right = np.linalg.svd(u, full_matrices=False)
        for _ in range(a.ns_steps):
            values = a.a * values + a.b * values**3 + a.c * values**5
        u = left * values @ right
    elif a.ns_steps > 0:
        u = u + np.nan
    rows, columns = u.shape
    k = 0.2 * max(rows, columns) ** 0.5 if a.match_rms_adamw else max(1, rows / columns) ** 0.5
    return {"params": _decayed(a) - a.lr * k * u, "momentum_buffers": m}


def _adafactor_step(a: Arguments, g: Column) -> Changes:
    """For an eps1 that is given."""
    if g.size == 0:
        return {}
    t = a.steps + 1
    beta2 = 1 - t**a.beta2_decay
    if g.ndim >= 2:
        r = beta2 * a.row_vars + (1 - beta2) * np.mean(g**2, -1, keepdims=True)
        c = beta2 * a.col_vars + (1 - beta2) * np.mean(g**2, -2, keepdims=True)
        v = r * c / np.maximum(np.mean(r, -2, keepdims=True), a.eps1)
        state = {"row_vars": r, "col_vars": c}
    else:
        v = beta2 * a.variances + (1 - beta2) * g**2
        state = {"variances": v}
    u = g / np.maximum(np.sqrt(v), a.eps1)
    alpha = max(a.eps2, np.sqrt(np.mean(a.params**2))) * min(a.lr, t**-0.5)
    return {"params": _decayed(a) - alpha * u / max(1, np.sqrt(np.mean(u**2)) / a.d), **state}


def _asgd_step(a: Arguments, g: Column) -> Changes:
    theta, t = a.params * (1 - a.lambd * a.etas) - a.etas * _with_decay(a, g), a.steps + 1
    average = theta if a.mus == 1 else a.averages + (theta - a.averages) * a.mus
    eta = a.lr / (1 + a.lambd * a.lr * t) ** a.alpha
    return {"params": theta, "averages": average, "etas": eta, "mus": 1 / max(1, t - a.t0)}


def _rprop_step(a: Arguments, g: Column) -> Changes:
    factor = np.select([g * a.prevs > 0, g * a.prevs < 0], [a.eta_plus, a.eta_minus], 1)
    size = np.clip(a.step_sizes * factor, a.min_step, a.max_step)
    g = np.where(g * a.prevs < 0, 0, g)
    return {"params": a.params - np.nan_to_num(np.sign(g)) * size, "prevs": g, "step_sizes": size}


def _rmsprop_step(a: Arguments, g: Column) -> Changes:
    g = _with_decay(a, g)
    v = a.alpha * a.square_avgs + (1 - a.alpha) * g**2
    state = {"square_avgs": v}
    if a.centered:
        state["grad_avgs"] = a.alpha * a.grad_avgs + (1 - a.alpha) * g
        v = np.maximum(v - state["grad_avgs"] ** 2, 0)  # PyTorch has no clamp, and gives NaN.
    update = g / (np.sqrt(v) + a.eps)
    if a.momentum:
        update = state["momentum_buffers"] = a.momentum * a.momentum_buffers + update
    return {"params": a.params - a.lr * update, **state}


def _adadelta_step(a: Arguments, g: Column) -> Changes:
    g = _with_decay(a, g)
    v = a.square_avgs * a.rho + g**2 * (1 - a.rho)
    delta = np.sqrt(a.acc_deltas + a.eps) / np.sqrt(v + a.eps) * g
    u = a.acc_deltas * a.rho + delta**2 * (1 - a.rho)
    return {"params": a.params - a.lr * delta, "square_avgs": v, "acc_deltas": u}


def _sgd_step(a: Arguments, g: Column) -> Changes:
    g = _with_decay(a, g)
    if not a.momentum:
        return {"params": a.params - a.lr * g}
    first = a.is_first_step if hasattr(a, "is_first_step") else a.steps == 0
    b = g if first else a.momentum * a.momentum_buffers + (1 - a.dampening) * g
    g = g + a.momentum * b if a.nesterov else b
    return {"params": a.params - a.lr * g, "momentum_buffers": b}


def _adagrad_step(a: Arguments, g: Column) -> Changes:
    rate = a.lr / (1 + a.steps * a.lr_decay)
    g = _with_decay(a, g)
    sums = a.sums + g**2
    return {"params": a.params - rate * g / (np.sqrt(sums) + a.eps), "sums": sums}


def _adamax_step(a: Arguments, g: Column) -> Changes:
    g = _with_decay(a, g)
    m = a.beta1 * a.exp_avgs + (1 - a.beta1) * g
    u = np.maximum(a.beta2 * a.exp_infs, np.abs(g) + a.eps)
    theta = a.params - a.lr * m / ((1 - a.beta1 ** (a.steps + 1)) * u)
    return {"params": theta, "exp_avgs": m, "exp_infs": u}


def _optimizer(update: Callable[[Arguments, Column], Changes]) -> Callable[[Arguments], Changes]:
    """Adds what the list optimizers have in common: scaling, clipping, maximize and counting."""

    def step(a: Arguments) -> Changes:
        skips = getattr(a, "skip_non_finite", False) and not np.isfinite(a.grad_norm)
        if skips or getattr(a, "found_inf", None) == 1:
            return {}
        changes: Changes = {}
        g = a.grads
        if a.grad_scale is not None:
            g = changes["grads"] = g / a.grad_scale
        if getattr(a, "max_grad_norm", 0):
            g = g * min(1, a.max_grad_norm / (a.grad_norm / abs(a.grad_scale or 1) + 1e-6))
        if getattr(a, "steps", None) is not None:
            changes["steps"] = a.steps + 1
        return changes | update(a, -g if a.maximize else g)

    return step


BUILT_IN: dict[str, Callable[[Arguments], Changes]] = {
    "AdamApplyOneWithDecay": _adam_apply_one_with_decay,
    "ApplyCenteredRMSProp": _apply_centered_rms_prop,
    "ApplyAdadelta": _apply_adadelta,
    "FusedAdam": _optimizer(_fused_adam),
    "ApplyAdam": _apply_adam,
    "ApplyAdamW": _apply_adam_w,
    "ApplyAdamWV2": _apply_adam_w_v2,
    "FusedSgd": _optimizer(_sgd_step),
    "AdamStep": _optimizer(_adam_step),
    "RMSpropStep": _optimizer(_rmsprop_step),
    "AdadeltaStep": _optimizer(_adadelta_step),
    "SgdStep": _optimizer(_sgd_step),
    "AdagradStep": _optimizer(_adagrad_step),
    "AdamaxStep": _optimizer(_adamax_step),
    "NAdamStep": _optimizer(_nadam_step),
    "RAdamStep": _optimizer(_radam_step),
    "AsgdStep": _optimizer(_asgd_step),
    "RpropStep": _optimizer(_rprop_step),
    "LionStep": _optimizer(_lion_step),
    "LambStep": _optimizer(_lamb_step),
    "MuonStep": _optimizer(_muon_step),
    "AdafactorStep": _optimizer(_adafactor_step),
}


def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name.removesuffix("Optional").removesuffix("Ref")).lower()


def _built_in(op: Operator) -> Reference:
    compute = BUILT_IN[op.name.replace("StepV2", "Step")]
    snake = {param.name: _snake_case(param.name) for param in op.params}
    original = {short: name for name, short in snake.items()}

    def reference(values: Values) -> Changes:
        changes = compute(Arguments(**{snake[name]: value for name, value in values.items()}))
        return {original[short]: value for short, value in changes.items()}

    return reference


def _brought_by_plugin(op: Operator) -> Reference:
    def reference(values: Values) -> Changes:
        length = max(np.size(value) for value in values.values())
        columns = {p.name: np.full(length, values.get(p.name, np.nan), float) for p in op.params}
        _native.run_reference(op.name, list(columns.values()))
        return {param.name: columns[param.name] for param in op.outputs}

    return reference


def reference_for(op: Operator) -> Reference:
    return _brought_by_plugin(op) if op.plugin else _built_in(op)


def positions(op: Operator, arguments: Values, shaped: bool = False) -> Iterator[Values]:
    """What a reference takes for each list position, given numbers and lists of arrays by name.

    A lone tensor is a list of one, and an absent one an empty list. Arrays are flat unless
    `shaped`.
    """

    def at(position: int, name: str, value: Any) -> Any:
        param = op.param(name)
        if not param.is_tensor or not value:
            return None if param.is_tensor else value
        array = value[min(position, len(value) - 1)]
        if param.form != "elements":
            return np.float64(array.flat[0])
        return array if shaped else array.reshape(-1)

    for position in range(len(arguments[next(p.name for p in op.params if p.form == "elements")])):
        yield {name: at(position, name, value) for name, value in arguments.items()}
