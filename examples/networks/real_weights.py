"""Runs distilgpt2 and ResNet-18 through opsnn.ops, and holds their logits against PyTorch's.

    pip install transformers
    python examples/networks/real_weights.py

It downloads about 400 MB from the Hugging Face hub, and exits with 1 if a logit is off.
"""

import os
import sys

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import models
import safetensors.torch
import torch
import transformers
from tape import Value
from torch import Tensor, nn
from torch_resnet import ResNet18

TOLERANCE = 1e-5  # Of the largest logit.
PROMPT = "A matrix product spends nearly all its time in one small loop, and so the"


def weights_of(model: nn.Module) -> models.Weights:
    return models.Weights(
        {name: Value(tensor.clone()) for name, tensor in model.state_dict().items()}
    )


def compare(name: str, ours: Tensor, theirs: Tensor, exact: Tensor) -> bool:
    errors = [float((logits - exact).abs().max() / exact.abs().max()) for logits in (ours, theirs)]
    same_choices = torch.equal(ours.argmax(-1), exact.argmax(-1))
    print(
        f"{name}: off PyTorch in float64 by {errors[0]:.1e} of the largest logit (PyTorch in "
        f"float32: {errors[1]:.1e}); the top choices {'agree' if same_choices else 'DIFFER'}"
    )
    return errors[0] < TOLERANCE and same_choices


def check_gpt2(name: str) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    ours = models.gpt2(tokens, weights_of(model) / "transformer", model.config.n_head)
    return compare(name, ours.data, model(tokens).logits, model.double()(tokens).logits)


def check_resnet(name: str) -> bool:
    model = ResNet18().eval()
    path = huggingface_hub.hf_hub_download(name, "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(path))
    torch.manual_seed(0)
    images = nn.functional.interpolate(torch.randn(4, 3, 14, 14), (224, 224), mode="bicubic")
    ours = models.resnet18(Value(images), weights_of(model))
    return compare(name, ours.data, model(images), model.double()(images.double()))


if __name__ == "__main__":
    with torch.no_grad():
        results = [check_gpt2("distilbert/distilgpt2"), check_resnet("timm/resnet18.a1_in1k")]
    sys.exit(not all(results))
