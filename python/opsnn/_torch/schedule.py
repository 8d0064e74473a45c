"""Cuts a graph from AOTAutograd into steps: native graphs, and the ATen calls between them."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.fx.node import map_arg

from opsnn._torch import lowering
from opsnn._torch.aliasing import Aliasing, is_view, mutates
from opsnn._torch.calls import Recorder
from opsnn._torch.quantized.operators import quantized_linear
from opsnn._torch.sizes import Sizes, Unsupported
from opsnn._torch.steps import AtenStep, NativeStep, Opaque, Step, leaves
from opsnn._torch.tally import Tally
from opsnn._torch.tensors import Buffer, Tensor, layout_of

aten = torch.ops.aten

# A backward graph is cut, before one of these, so that activations are freed on the way.
_HEAVY = {aten.mm.default, aten.bmm.default, aten.convolution_backward.default}
_MOST_CUTS = 48
_LEAST_FREED_BYTES = 2 << 20
_LAYERS = {aten.mm.default, aten.addmm.default, aten.convolution.default, quantized_linear}


class Schedule:
    """A run keeps its values in a list of slots: the arguments, and then `extra_slots`."""

    def __init__(
        self,
        module: GraphModule,
        sizes: Sizes,
        frozen: Collection[int] = (),
        is_backward: bool = False,
        refusal: str | None = None,
    ) -> None:
        """`frozen` numbers the arguments that are constants. With a `refusal`, ATen runs it all."""
        self.steps: list[Step] = []
        self.extra_slots: list[Any] = []
        self.assumptions = sizes.assumptions
        self._sizes, self._refusal = sizes, refusal
        self._aliasing = Aliasing(module.graph)
        self._open = NativeStep()
        self._sets_sizes_apart = not is_backward and _has_mostly_fixed_layers(module)
        self._open_varies = False
        self._values: dict[Node, Any] = {}
        arguments = module.graph.find_nodes(op="placeholder", sort=False)
        self._argument_count = len(arguments)
        for slot, node in enumerate(arguments):
            self._values[node] = self._given(node, slot)
        freed = self._freed_bytes(arguments) if is_backward else {}
        enough, so_far = max(sum(freed.values()) // _MOST_CUTS, _LEAST_FREED_BYTES), 0
        for node in module.graph.nodes:
            if so_far >= enough and node.target in _HEAVY:
                so_far = 0
                self._close()
            so_far += freed.get(node, 0)
            if node.op == "get_attr":
                constant = operator.attrgetter(node.target)(module)
                self._values[node] = self._given(node, self._new_slot(constant))
            elif node.op == "call_function":
                self._values[node] = self._compute(node)
            elif node.op == "output":
                self.results = list(map_arg(node.args[0], self._values.__getitem__))
        self._close()
        self._place_values(frozen)
        del self._values, self._aliasing

    def _compute(self, node: Node) -> Any:
        args: list[Any] = list(map_arg(node.args, self._values.__getitem__))
        kwargs = dict(map_arg(node.kwargs, self._values.__getitem__))
        if node.target is operator.getitem and isinstance(args[0], list):
            return args[0][args[1]]
        try:
            return self._lower(node, [_plain(each) for each in args], kwargs)
        except Unsupported as why:
            return self._fall_back(node, args, kwargs, str(why))

    def _lower(self, node: Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        traced = node.meta.get("val")
        if isinstance(traced, torch.SymInt | torch.SymFloat):
            return self._sizes.of(traced)
        if node.target is aten._assert_tensor_metadata.default:
            return None  # Tracing has checked it, and Dynamo guards it.
        if self._refusal is not None:
            raise Unsupported(self._refusal)
        if lowering.is_sized_by_data(node.target):
            raise Unsupported("a size depends on data, and opsnn refused the call")
        if not is_view(node.target) and not lowering.can_lower(node.target):
            raise Unsupported("opsnn lacks this operator")
        for value in leaves([args, kwargs]):
            if isinstance(value, Opaque):
                raise Unsupported(value.reason)
        if is_view(node.target):
            if isinstance(traced, list | tuple):
                return [self._view(node, each) for each in traced]
            return self._view(node, traced)
        out = args[0] if mutates(node) else self._results(node, traced)
        if node.target is aten.clone.default and out.is_like(args[0]):
            if self._aliasing.may_share(node):
                return args[0].view(out.shape, out.strides)
        elif self._aliasing.may_overwrite(node) and out.is_like(args[0]):
            out = args[0]
        g = Recorder(self._sizes)
        lowering.lower(g, node.target, out, args, kwargs)
        if self._sets_sizes_apart and g.calls:
            if (varies := _varies(node)) != self._open_varies:
                self._close()
            self._open_varies = varies
        self._open.add(node, g.calls)
        return out

    def _results(self, node: Node, traced: Any) -> Any:
        if not isinstance(traced, list | tuple):
            return Buffer(*layout_of(traced, self._sizes)).whole
        results = [None if each is None else self._results(node, each) for each in traced]
        if all(user.target is operator.getitem for user in node.users):
            read = {user.args[1] for user in node.users if user.users}
            for k, result in enumerate(results):
                if isinstance(result, Tensor):
                    result.buffer.is_read = k in read
        return results

    def _view(self, node: Node, traced: Any) -> Tensor:
        """Every tensor is laid out as it was traced, so the trace also says where a view lies."""
        base = node.all_input_nodes[0]
        source: Tensor = self._values[base]
        dtype, shape, strides = layout_of(traced, self._sizes)
        if dtype != source.dtype:
            return source.retyped(dtype).view(shape, strides)
        shift = self._sizes.of(traced.storage_offset() - base.meta["val"].storage_offset())
        view = source.view(shape, strides, shift)
        if node.target is aten.as_strided.default:
            whole = source.buffer.whole
            last = view.offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            # An argument may lie elsewhere in its storage the next time.
            is_ours = self._aliasing.root[base].op != "placeholder" and whole.is_dense()
            is_ours = is_ours and dtype == whole.dtype
            if not is_ours or view.offset < 0 or last >= whole.size:
                raise Unsupported("it addresses a storage that opsnn did not lay out")
        return view

    def _fall_back(self, node: Node, args: list[Any], kwargs: dict[str, Any], why: str) -> Any:
        # A call that needs nothing of the open graph runs before it, and so does not cut it.
        tensors = [each for each in leaves([args, kwargs]) if isinstance(each, Tensor)]
        is_pure = not mutates(node) and not isinstance(node.target, torch._ops.HigherOrderOperator)
        if not is_pure or any(each.buffer in self._open.written for each in tensors):
            self._close()
        slot = self._new_slot()
        self.steps.append(AtenStep(node, args, kwargs, slot, why))
        return self._given(node, slot)

    def _given(self, node: Node, slot: int) -> Any:
        traced = node.meta.get("val")
        try:
            if isinstance(traced, torch.SymInt | torch.SymFloat | torch.SymBool):
                return self._sizes.of(traced)
            buffer = Buffer(*layout_of(traced, self._sizes))
        except Unsupported as why:
            is_number = isinstance(traced, int | float)
            return Opaque(slot, "a size or a number depends on data" if is_number else str(why))
        buffer.slot, buffer.is_given = slot, True
        return buffer.whole

    def _new_slot(self, content: Any = None) -> int:
        self.extra_slots.append(content)
        return self._argument_count + len(self.extra_slots) - 1

    def _close(self) -> None:
        if self._open.calls:
            self.steps.append(self._open)
            self._open = NativeStep()

    def _freed_bytes(self, arguments: list[Node]) -> dict[Node, int]:
        """For each node, the size of the saved activations that it is the last to read."""
        freed: dict[Node, int] = {}
        for node in arguments:
            value, readers = self._values[node], self._aliasing.readers[node]
            if isinstance(value, Tensor) and readers and not node.name.startswith("primals"):
                size = self._sizes.resolve(value.size) * value.dtype.itemsize
                freed[readers[-1]] = freed.get(readers[-1], 0) + size
        return freed

    def _place_values(self, frozen: Collection[int]) -> None:
        """Gives a slot to each buffer that outlives its step, and frees each after its last use."""
        first_user: dict[Buffer, Step | None] = {}
        last_user: dict[int, Step | None] = {}
        uses = [*((step, step.values()) for step in self.steps), (None, leaves(self.results))]
        for step, values in uses:
            for value in values:
                if isinstance(value, Opaque):
                    last_user[value.slot] = step
                elif isinstance(value, Tensor):
                    buffer = value.buffer
                    if first_user.setdefault(buffer, step) is not step and buffer.slot is None:
                        buffer.slot = self._new_slot()
                    if buffer.slot is not None:
                        last_user[buffer.slot] = step
        for slot, step in last_user.items():
            if step is not None:
                step.frees.append(slot)
        tallies: dict[Any, Tally] = {}
        for step in self.steps:
            if isinstance(step, NativeStep):
                step.finish(first_user, frozen, tallies)


def _varies(node: Node) -> bool:
    traced = leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return any(
        free_symbols(each) for each in traced if isinstance(each, torch.Tensor | torch.SymInt)
    )


def _has_mostly_fixed_layers(module: GraphModule) -> bool:
    """As in decoding with a growing cache, where the layers' graphs can serve every length."""
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    layers = [node for node in nodes if node.target in _LAYERS]
    inputs = module.graph.find_nodes(op="placeholder", sort=False)
    return any(map(_varies, inputs)) and 2 * sum(map(_varies, layers)) < len(layers)


def _plain(value: Any) -> Any:
    """FX has its own immutable kind of list."""
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
