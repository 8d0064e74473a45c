"""Writes a sample of quantised layers with the installed opsnn: `make_quantized.py format_1`.

Every sample must go on loading, so none is written again.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

import opsnn

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(40, 18), torch.nn.Linear(18, 5))
floats = {f"float.{name}": value.clone() for name, value in model.state_dict().items()}
opsnn.quantize(model[0], "int4")
opsnn.quantize(model[1], "int8")
save_file(model.state_dict() | floats, Path(__file__).parent / f"{sys.argv[1]}.safetensors")
