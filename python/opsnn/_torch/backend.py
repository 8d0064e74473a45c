"""The entry point of `torch.compile(model, backend="opsnn")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule

from opsnn._torch import corrections, decompositions, patterns, program, recurrent, rewrites
from opsnn._torch.program import Kind, Program
from opsnn._torch.quantized import products, weight
from opsnn._torch.tally import Tally


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,  # Inductor's, which libraries pass to any back end.
) -> Callable[..., Any]:
    freeze = _freeze_of(options or {})
    weight.refuse_traced_writes(module)

    if corrections.misplaces_views(module):
        return Tally(["a whole graph"], [0], "torch would misplace a view").timing(module.forward)

    def compiler(kind: Kind) -> Callable[[GraphModule, Any], Program]:
        def make(traced: GraphModule, inputs: Any) -> Program:
            with program.compiling():
                if kind == "forward":
                    _donate_nothing()
                if kind != "backward":
                    products.restore(traced)
                rewrites.resolve_conjugates(traced.graph)
                rewrites.join_error_checks(traced.graph)
                return Program(traced, kind, freeze and kind == "inference")

        return make

    with program.compiling():
        corrections.keep_output_strides(module)
        patterns.rewrite(module)
        recurrent.rewrite(module)
        table = decompositions.table()
    # We overwrite no saved activation, so torch need not refuse retain_graph on that account.
    with config.patch(donated_buffer=False):
        compiled: Callable[..., Any] = aot_autograd(
            inference_compiler=compiler("inference"),
            fw_compiler=compiler("forward"),
            bw_compiler=compiler("backward"),
            decompositions=table,
            partition_fn=_partition,
            keep_inference_input_mutations=True,
        )(module, example_inputs)
    return compiled


def compile_seconds() -> float:
    """The time so far in the back end's own compiling and planning, without torch's tracing."""
    return program.seconds_compiling


def _freeze_of(options: Mapping[str, Any]) -> bool:
    for name, value in options.items():
        if name != "freeze":
            raise ValueError(f"opsnn: options: expected only 'freeze', given {name!r}")
        if not isinstance(value, bool):
            raise ValueError(f"opsnn: freeze: expected True or False, given {value!r}")
    return bool(options.get("freeze"))


def _donate_nothing() -> None:
    """Torch leaves this None, and then refuses retain_graph once backward has been compiled."""
    context = TracingContext.try_get()
    if context is not None and context.fw_metadata is not None:
        context.fw_metadata.bw_donated_idxs = []


def _partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
    rewrites.resolve_conjugates(joint.graph)
    corrections.drop_snapshots(joint)
    corrections.save_what_is_compared(joint)
    corrections.widen_statistics(joint)
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    corrections.trace_replayed_draws(backward)
    return forward, backward
