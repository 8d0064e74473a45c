"""Runs PyTorch's own programs on opsnn. docs/architecture.md follows a model through it."""

import torch

# The routes need `torch.library.get_kernel` and DLPack's exchange API. Nothing older was tried for
# the back end either, which leans on torch's private modules.
if torch.__version__ < "2.10.0a0":
    raise RuntimeError(
        "opsnn: expected torch 2.10 or later for torch.compile and opsnn.enable(), "
        f"given {torch.__version__}"
    )
