"""The eight workloads: stock classes with random weights, and each kind of model's inputs.

task = build("llama-train", tiny=True)
results = task.run(torch.compile(task.model, backend="opsnn"))
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from opsnn.cli._bench.models.task import BATCH_NORMS, Task, classifying


def tokens(model: Any, batch: int, length: int) -> Tensor:
    return torch.randint(model.get_input_embeddings().num_embeddings, (batch, length))


def padded_text(model: Any, batch: int, length: int) -> dict[str, Any]:
    """The texts fill from seven eighths of the length down to half of it."""
    lengths = torch.linspace(length * 7 // 8, length // 2, batch).long()
    mask = torch.arange(length) < lengths[:, None]
    return {"input_ids": tokens(model, batch, length), "attention_mask": mask.long()}


def images(model: nn.Module, batch: int, size: int, channels: int = 3) -> Tensor:
    """Makes the model channels-last too, and gives its batch norms these images' statistics.

    With the statistics of a new model, folding them would be no test, and deep layers would fade.
    """

    def draw(count: int) -> Tensor:
        return torch.randn(count, channels, size, size).to(memory_format=torch.channels_last)

    model.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if norms := [module for module in model.modules() if isinstance(module, BATCH_NORMS)]:
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.train().momentum = 1.0
        with torch.no_grad():
            model(draw(4))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.eval().momentum = momentum
    return draw(batch)


def with_varied_vectors(model: Any) -> Any:
    """New biases are 0 and new gains 1, which would hide an engine that left them out."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.add_(torch.rand_like(parameter), alpha=0.1)
    return model


def language_training(model: Any, batch: int, length: int) -> Task:
    text = tokens(model, batch, length)
    return Task(model, (), {"input_ids": text, "labels": text, "use_cache": False}, training=True)


def prefill(model: Any, length: int) -> Task:
    inputs = {"input_ids": tokens(model, 1, length), "use_cache": False}
    return Task(
        model, (), inputs | ({"logits_to_keep": 1} if _takes(model, "logits_to_keep") else {})
    )


def decode(model: Any, length: int) -> Task:
    """One token, with a static cache that is seven eighths full."""
    import transformers

    cache = transformers.StaticCache(model.config, max_cache_len=length)
    state = {"cache" if _takes(model, "cache") else "past_key_values": cache, "use_cache": True}
    prompt = prefill(model, length * 7 // 8)
    prompt.kwargs |= state
    prompt.run()
    return Task(model, (), {"input_ids": tokens(model, 1, 1)} | state, cache=cache)


def vision(model: nn.Module, batch: int, size: int, training: bool) -> Task:
    task = Task(model, (images(model, batch, size),))
    return classifying(task) if training else task


def _takes(model: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def _llama(layers: int, vocabulary: int, tiny: bool) -> Any:
    """With SmolLM2-135M's widths."""
    import transformers

    config: Any = transformers.LlamaConfig(
        vocab_size=96 if tiny else vocabulary,
        hidden_size=48 if tiny else 576,
        intermediate_size=80 if tiny else 1536,
        num_hidden_layers=1 if tiny else layers,
        num_attention_heads=6 if tiny else 9,
        num_key_value_heads=3,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    return with_varied_vectors(transformers.LlamaForCausalLM(config))


def _llama_train(tiny: bool) -> Task:
    return language_training(_llama(2, 3072, tiny), 2, 16 if tiny else 256)


def _llama_prefill(tiny: bool) -> Task:
    return prefill(_llama(4, 49152, tiny), 16 if tiny else 256)


def _llama_decode(tiny: bool) -> Task:
    return decode(_llama(4, 49152, tiny), 16 if tiny else 256)


def _bert(batch: int, length: int, tiny: bool) -> Task:
    """With all-MiniLM-L6-v2's widths."""
    import transformers

    config: Any = transformers.BertConfig(
        vocab_size=96 if tiny else 30522,
        hidden_size=48 if tiny else 384,
        intermediate_size=80 if tiny else 1536,
        num_hidden_layers=1 if tiny else 3,
        num_attention_heads=3 if tiny else 12,
    )
    model = with_varied_vectors(transformers.BertModel(config))
    return Task(model, (), padded_text(model, batch, length // 4 if tiny else length))


def _resnet(batch: int, training: bool, tiny: bool) -> Task:
    from torchvision.models import resnet  # type: ignore[import-untyped]

    model = resnet.ResNet(resnet.BasicBlock, [1] * 4, 10) if tiny else resnet.resnet18()
    return vision(with_varied_vectors(model), batch, 40 if tiny else 224, training)


def _mobilenet(tiny: bool) -> Task:
    from torchvision.models import MobileNetV2

    blocks = [[1, 16, 1, 1], [6, 24, 2, 2]]
    model = MobileNetV2(10, inverted_residual_setting=blocks) if tiny else MobileNetV2()
    return vision(with_varied_vectors(model), 1, 24 if tiny else 224, training=False)


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    package: str
    make: Callable[[bool], Task]


_bind = functools.partial
WORKLOADS = {
    "llama-train": Workload("Llama training, 2 x 256", "transformers", _llama_train),
    "llama-prefill": Workload("Llama prefill, 256", "transformers", _llama_prefill),
    "llama-decode": Workload("Llama decode", "transformers", _llama_decode),
    "bert-8x128": Workload("BERT, 8 x 128", "transformers", _bind(_bert, 8, 128)),
    "bert-1x32": Workload("BERT, 1 x 32", "transformers", _bind(_bert, 1, 32)),
    "resnet18-infer": Workload("ResNet-18, batch 1", "torchvision", _bind(_resnet, 1, False)),
    "resnet18-train": Workload(
        "ResNet-18 training, batch 8", "torchvision", _bind(_resnet, 8, True)
    ),
    "mobilenet_v2-infer": Workload("MobileNetV2, batch 1", "torchvision", _mobilenet),
}


def build(name: str, tiny: bool = False) -> Task:
    """In fp32, and the same each time. A tiny one has the same kinds of layer, for tests."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return WORKLOADS[name].make(tiny)
