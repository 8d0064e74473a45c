"""Writes tensorflow.npz: inputs of two optimizers and what tf.raw_ops makes of them.

Run it with a Python that has TensorFlow. Keys are OPERATOR/CASE/PARAMETER, in opsnn's names.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

SHAPE = (3, 23)
STEPS = 3
random = np.random.default_rng(0)


def normal(scale=1.0, shape=SHAPE):
    return (scale * random.standard_normal(shape)).astype(np.float32)


def run(operator, state, coefficients, scale, spelling):
    """The state before and after STEPS updates, with the gradients and coefficients."""
    grads = normal(scale, (STEPS, *SHAPE))
    coefficients = {name: np.float32(value) for name, value in coefficients.items()}
    variables = {name: tf.Variable(value) for name, value in state.items()}
    handles = {spelling.get(name, name): value.handle for name, value in variables.items()}
    for grad in grads:
        operator(**handles, **coefficients, grad=grad)
    after = {f"{name}'": variable.numpy() for name, variable in variables.items()}
    return state | coefficients | after | {"grad": grads}


def centered_rms_prop(scale, warm, **coefficients):
    mg = warm * normal(scale)
    ms = mg**2 + warm * (normal(scale) ** 2 + scale**2)
    state = {"var": normal(), "mg": mg, "ms": ms, "mom": warm * normal(0.01)}
    return run(tf.raw_ops.ResourceApplyCenteredRMSProp, state, coefficients, scale, {})


def adadelta(scale, warm, **coefficients):
    accum, update = warm * normal(scale) ** 2, warm * normal(0.01) ** 2
    state = {"var": normal(), "accum": accum, "accumUpdate": update}
    spelling = {"accumUpdate": "accum_update"}
    return run(tf.raw_ops.ResourceApplyAdadelta, state, coefficients, scale, spelling)


cases = {
    "ApplyCenteredRMSProp/fresh": centered_rms_prop(
        1, False, lr=0.01, rho=0.9, momentum=0, epsilon=1e-7
    ),
    "ApplyCenteredRMSProp/warm": centered_rms_prop(
        10, True, lr=0.1, rho=0.99, momentum=0.9, epsilon=1e-10
    ),
    # Here it shows on which side of the root epsilon stands.
    "ApplyCenteredRMSProp/epsilon": centered_rms_prop(
        0.01, True, lr=0.1, rho=0.5, momentum=0.5, epsilon=0.01
    ),
    "ApplyAdadelta/fresh": adadelta(1, False, lr=1, rho=0.95, epsilon=1e-6),
    "ApplyAdadelta/warm": adadelta(10, True, lr=0.5, rho=0.9, epsilon=1e-8),
    "ApplyAdadelta/epsilon": adadelta(0.01, True, lr=2, rho=0.5, epsilon=0.01),
}
arrays = {f"{case}/{name}": value for case, each in cases.items() for name, value in each.items()}
np.savez_compressed(Path(__file__).with_name("tensorflow.npz"), version=tf.__version__, **arrays)
