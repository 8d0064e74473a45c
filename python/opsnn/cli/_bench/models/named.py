"""A torchvision or Hugging Face model by its name, with random weights.

Only a configuration is downloaded, and no code from a hub is ever run.
"""

import importlib.util
import os
from typing import Any

import torch

from opsnn import _spelling
from opsnn.cli._bench.models import workloads
from opsnn.cli._bench.models.task import Task, classifying
from opsnn.cli._errors import CommandError, UsageError, cause

# The heads that are kept. A model with another is timed without it, as an encoder.
_HEADS = {
    "AutoModelForSpeechSeq2Seq": "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES",
    "AutoModelForSeq2SeqLM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES",
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "AutoModelForImageClassification": "MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES",
    "AutoModelForCTC": "MODEL_FOR_CTC_MAPPING_NAMES",
}
_IMAGE_BATCH_IN_TRAINING = 8
_DECODER_TOKENS = 32
_SAMPLES_OF_SPEECH = 5 * 16_000


def steps_of(name: str, training: bool) -> list[str]:
    """What can be timed of the model. Raises if there is no such model."""
    is_causal = name not in _torchvision_names() and _head(_config(name)) == "AutoModelForCausalLM"
    return ["train"] if training else ["prefill", "decode"] if is_causal else ["infer"]


def build(name: str, step: str) -> Task:
    torch.manual_seed(0)
    training = step == "train"
    if name in _torchvision_names():
        from torchvision import models  # type: ignore[import-untyped]

        size = next(iter(models.get_model_weights(name))).transforms().crop_size[0]
        model = workloads.with_varied_vectors(models.get_model(name, weights=None))
        return workloads.vision(model, _IMAGE_BATCH_IN_TRAINING if training else 1, size, training)

    import transformers

    config = _config(name)
    head = _head(config)
    made = getattr(transformers, head).from_config(config, trust_remote_code=False)
    model = workloads.with_varied_vectors(made.float())
    if head != "AutoModelForCausalLM":
        task = Task(model, (), _inputs(name, model, training))
        return classifying(task) if training else task
    length = _length(config, 256)
    if training:
        return workloads.language_training(model, 2, length)
    return (workloads.decode if step == "decode" else workloads.prefill)(model, length)


def _torchvision_names() -> list[str]:
    """Its image classifiers."""
    if not importlib.util.find_spec("torchvision"):
        return []
    from torchvision import models

    return list(models.list_models(models))


def _config(name: str) -> Any:
    classifiers = _torchvision_names()
    known = {each: each for each in [*workloads.WORKLOADS, *classifiers]}
    hint = _spelling.suggestion(name.lower(), known)
    unknown = f'no workload matches "{name}", ' + (
        "torchvision has no such classifier" if classifiers else "torchvision is not installed"
    )
    if not importlib.util.find_spec("transformers"):
        raise CommandError(f"{unknown}, and a Hugging Face model needs: pip install transformers")
    import transformers

    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise CommandError(f"{name}: needs code of its own, which bench never runs") from None
        reason = cause(error).split(". ")[0].rstrip(".")
        if os.path.exists(name) or not isinstance(error, OSError):
            raise CommandError(f"{name}: {reason}") from None
        ending = f"; {hint}" if hint else ""
        raise UsageError(f"{unknown}, and Hugging Face says: {reason}{ending}") from None


def _head(config: Any) -> str:
    from transformers.models.auto import modeling_auto

    for head, mapping in _HEADS.items():
        classes = getattr(modeling_auto, mapping).get(config.model_type, ())
        if {*([classes] if isinstance(classes, str) else classes)} & {
            *(config.architectures or ())
        }:
            return head
    return "AutoModel"


def _length(config: Any, wanted: int) -> int:
    limit = getattr(config, "max_position_embeddings", None) or 0
    return min(wanted, limit) if limit > 0 else wanted


def _inputs(name: str, model: Any, training: bool) -> dict[str, Any]:
    config, kind = model.config, model.main_input_name
    has_decoder = getattr(config, "is_encoder_decoder", False) and kind != "pixel_values"
    if kind == "input_ids" and not hasattr(config, "vision_config"):
        inputs = workloads.padded_text(model, 1 if has_decoder else 8, _length(config, 128))
    elif kind == "pixel_values" and not hasattr(config, "decoder"):
        size, batch = (
            getattr(config, "image_size", 224),
            _IMAGE_BATCH_IN_TRAINING if training else 1,
        )
        size = size if isinstance(size, int) else size[0]
        inputs = {kind: workloads.images(model, batch, size, getattr(config, "num_channels", 3))}
    elif kind == "input_features" and hasattr(config, "num_mel_bins"):
        inputs = {kind: torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions)}
    elif kind == "input_values":
        inputs = {kind: torch.randn(1, _SAMPLES_OF_SPEECH)}
    else:
        raise CommandError(
            f"{name}: bench cannot make the inputs of {type(model).__name__}; it takes text "
            "encoders, causal and seq2seq language models, and image and speech models"
        )
    if has_decoder:
        text = torch.randint(config.vocab_size, (1, _length(config, _DECODER_TOKENS)))
        inputs |= {"decoder_input_ids": text, "use_cache": False}
    return inputs
