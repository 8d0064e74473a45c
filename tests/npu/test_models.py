"""Stock models train and generate on npu as they do on the CPU."""

import copy
import os
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
import torch
import torchvision
import transformers

SMOLLM = "HuggingFaceTB/SmolLM2-135M"


def losses_of(model, batch, loss_of, device, optimizer, steps=4):
    model = copy.deepcopy(model).to(device).train()
    batch = {name: value.to(device) for name, value in batch.items()}
    optimizer, losses = optimizer(model.parameters()), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model, **batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


def own_loss(model, **batch):
    return model(**batch).loss


def adamw(parameters):
    return torch.optim.AdamW(parameters, lr=3e-3)


def assert_learns_as_on_the_cpu(model, batch, loss_of=own_loss, optimizer=adamw, rtol=1e-4):
    expected = losses_of(model, batch, loss_of, "cpu", optimizer)
    assert expected[-1] < 0.99 * expected[0], "a wrong gradient would not show"
    losses = losses_of(model, batch, loss_of, "npu", optimizer)
    torch.testing.assert_close(losses, expected, rtol=rtol, atol=0)


def text(padded):
    tokens = torch.randint(96, (3, 21))
    mask = torch.arange(21) < torch.tensor([21, 9, 16] if padded else [21] * 3)[:, None]
    return {
        "input_ids": tokens,
        "attention_mask": mask.long(),
        "labels": tokens.masked_fill(~mask, -100),
    }


WIDTHS = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 2}


def llama():
    config = transformers.LlamaConfig(**WIDTHS, num_attention_heads=4, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(config)


def bert(dropout):
    config = transformers.BertConfig(
        **WIDTHS,
        num_attention_heads=4,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    return transformers.BertForMaskedLM(config)


@pytest.mark.parametrize("padded", [False, True])
def test_llama_with_its_default_attention(padded):
    assert_learns_as_on_the_cpu(llama(), text(padded))


@pytest.mark.parametrize("padded", [False, True])
def test_bert(padded):
    assert_learns_as_on_the_cpu(bert(dropout=0), text(padded))


def test_bert_with_dropout_learns_as_fast_and_repeats_from_a_seed():
    model, batch = bert(dropout=0.1), text(padded=True)

    def losses(device):
        torch.manual_seed(1)
        return losses_of(model, batch, own_loss, device, adamw, steps=6)

    ours = losses("npu")
    assert ours == losses("npu")
    # The masks differ from the CPU's.
    torch.testing.assert_close(ours, losses("cpu"), rtol=0.03, atol=0)


@pytest.mark.parametrize("size", [40, pytest.param(224, marks=pytest.mark.slow)])
def test_resnet18(size):
    batch = {"images": torch.randn(4, 3, size, size), "classes": torch.arange(4)}
    assert_learns_as_on_the_cpu(
        torchvision.models.resnet18(num_classes=10),
        batch,
        lambda model, images, classes: torch.nn.functional.cross_entropy(model(images), classes),
        lambda parameters: torch.optim.SGD(parameters, lr=2e-3, momentum=0.9),
        rtol=2e-3,  # A value within rounding of a ReLU's kink may fall on either side.
    )


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"cache_implementation": "static"}])
def test_llama_generates_the_same_tokens(options):
    model, prompts = llama().eval(), torch.randint(3, 96, (2, 7))
    mask = (torch.arange(7) >= torch.tensor([[0], [3]])).long()

    def tokens(device):
        return model.to(device).generate(
            prompts.to(device),
            attention_mask=mask.to(device),
            max_new_tokens=6,
            pad_token_id=0,
            disable_compile=True,
            **options,
        )

    assert tokens("cpu").tolist() == tokens("npu").tolist()


@pytest.mark.slow
def test_smollm2_writes_the_same_text():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)

    def story(device):
        prompt = tokenizer("The old lighthouse keeper", return_tensors="pt").to(device)
        return tokenizer.decode(model.to(device).generate(**prompt, max_new_tokens=32)[0])

    assert story("cpu") == story("npu")


@pytest.mark.slow
def test_smollm2_under_the_trainer(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    licence = (Path(__file__).parents[2] / "LICENSE").read_text()
    blocks = torch.tensor(tokenizer(licence).input_ids).unfold(0, 64, 64)[:4]

    def losses(device):
        model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
        settings = transformers.TrainingArguments(
            tmp_path,
            max_steps=4,
            per_device_train_batch_size=2,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=device == "cpu",
        )
        examples = [{"input_ids": block, "labels": block} for block in blocks]
        trainer = transformers.Trainer(model, settings, train_dataset=examples)
        trainer.train()
        assert model.device.type == device
        settings.distributed_state._reset_state()  # Accelerate keeps one device for a process.
        trainer.accelerator.state._reset_state(reset_partial_state=True)
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    torch.testing.assert_close(losses("npu"), losses("cpu"), rtol=1e-3, atol=0)
