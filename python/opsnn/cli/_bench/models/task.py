"""A model with its inputs: what every engine is given to run."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
Results = dict[str, Tensor]
GRADIENT = "the gradient of "


@dataclasses.dataclass
class Task:
    model: nn.Module
    args: tuple[Tensor, ...] = ()
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    training: bool = False
    classes: Tensor | None = None  # For a cross entropy, if the model has no loss of its own.
    cache: Any = None  # A static cache among `kwargs`, to which a step adds one token.

    def __post_init__(self) -> None:
        # Dropout stays off, or two engines' results could not be compared.
        self.model.eval()
        for module in self.model.modules():
            if isinstance(module, BATCH_NORMS):
                module.train(self.training)

    def copy(self, dtype: torch.dtype) -> "Task":
        """Shares no memory with this one."""

        def cast(value: Any) -> Any:
            is_float = isinstance(value, Tensor) and value.is_floating_point()
            return value.to(dtype) if is_float else value

        made = copy.deepcopy(self)
        made.model.to(dtype)
        made.args = tuple(map(cast, made.args))
        made.kwargs = {name: cast(value) for name, value in made.kwargs.items()}
        for layer in made.cache.layers if made.cache is not None else ():
            layer.keys, layer.values = cast(layer.keys), cast(layer.values)
            for tensor in (layer.keys, layer.values):
                torch._dynamo.mark_static_address(tensor)  # As the cache itself does.
        return made

    def step(self, model: Callable[..., Any] | None = None) -> Any:
        """A forward pass; or forward, loss and backward. `model` is ours in a compiled form."""
        with torch.set_grad_enabled(self.training):
            output = (self.model if model is None else model)(*self.args, **self.kwargs)
            if not self.training:
                return output
            if self.classes is None:
                loss = output.loss
            else:
                scores = next(iter(self.outputs(output).values())).flatten(0, -2)
                loss = nn.functional.cross_entropy(scores, self.classes)
            loss.backward()
            return {"loss": loss.detach()}

    def finish(self, output: Any) -> Results:
        """Takes a step's outputs and gradients, and puts all back as it was before the step."""
        results = self.outputs(output)
        for name, parameter in self.model.named_parameters() if self.training else ():
            if parameter.grad is not None:
                results[GRADIENT + name], parameter.grad = parameter.grad, None
        if self.cache is not None:
            self.cache.crop(-1)
        return results

    @staticmethod
    def outputs(output: Any) -> Results:
        named = output if isinstance(output, Mapping) else {"output": output}
        return {name: value for name, value in named.items() if isinstance(value, Tensor)}

    def run(self, model: Callable[..., Any] | None = None) -> Results:
        return self.finish(self.step(model))


def classifying(task: Task) -> Task:
    """The same model in training, with a random class for each row of its first output."""
    scores = next(iter(task.run().values())).flatten(0, -2)
    classes = torch.randint(scores.shape[1], scores.shape[:1])
    return dataclasses.replace(task, training=True, classes=classes)
