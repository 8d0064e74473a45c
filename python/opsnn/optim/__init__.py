"""Drop-in replacements for the classes of torch.optim, with native steps on the CPU."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("opsnn.optim needs PyTorch, which is not installed", name="torch")

from opsnn.optim._classes import (
    ASGD,
    LAMB,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lion,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
)
from opsnn.optim._matrix_classes import Adafactor, Muon
from opsnn.optim._report import Fallback, StepReport

__all__ = [
    "ASGD",
    "LAMB",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Fallback",
    "Lion",
    "Muon",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "StepReport",
]

# Pickles then name the public module.
for _name in __all__:
    globals()[_name].__module__ = __name__
