"""Neural-network operators for ordinary hardware.

`torch.compile(model, backend="opsnn")` and `opsnn.enable()` run PyTorch models on them.
`opsnn.quantize()` gives their linear layers integer weights.
`opsnn.optim` holds drop-in PyTorch optimizers, and `opsnn.ops` every operator on plain arrays.
"""

from opsnn import _openmp
from opsnn._eager import disable, enable
from opsnn._quantize import quantize
from opsnn._report import report

_openmp.load_torchs_runtime()

from opsnn import _native  # noqa: E402  Loading it binds the library to an OpenMP runtime.

__all__ = ["disable", "enable", "quantize", "report"]
__version__: str = _native.version()
