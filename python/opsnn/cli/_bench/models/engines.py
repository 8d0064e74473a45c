"""The ways to run a model."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import opsnn

# These are read on import. ONNX Runtime's disable_telemetry_events() is not enough.
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


@dataclasses.dataclass(frozen=True)
class Engine:
    title: str
    is_ours: bool  # Its failure fails the run, where a peer's only leaves the peer out.
    compile_with: dict[str, Any] | None = None  # The arguments of torch.compile.
    # In force while it runs. It is told whether the step is training.
    setting: Callable[[bool], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    trains: bool = True
    exporter: str = ""  # The function of `exported` that gives it the model.


def _frozen_for_inference(training: bool) -> Any:
    from torch._inductor import config

    # Dynamo reads this too, and would not see it among the options of torch.compile.
    return config.patch(freezing=not training)


# In the order of their first calls. Ours pays for loading Dynamo, and not Inductor.
ENGINES = {
    "eager": Engine("eager", False),
    "opsnn": Engine("opsnn", True, {"backend": "opsnn"}),
    "frozen": Engine(
        "opsnn frozen", True, {"backend": "opsnn", "options": {"freeze": True}}, trains=False
    ),
    "enable": Engine("opsnn.enable()", True, setting=lambda _: opsnn.enable()),
    "inductor": Engine("Inductor", False, {"backend": "inductor"}, _frozen_for_inference),
    "onnxruntime": Engine("ONNX Runtime", False, trains=False, exporter="on_onnx_runtime"),
    "openvino": Engine("OpenVINO", False, trains=False, exporter="on_openvino"),
}
PEERS = [name for name, engine in ENGINES.items() if not engine.is_ours]
SHOWN = [*PEERS, *(name for name in ENGINES if name not in PEERS)]
