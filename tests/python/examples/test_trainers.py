"""The Hugging Face Trainer, its example, and Lightning: tiny random models, and no download."""

import runpy
from pathlib import Path

import lightning
import pytest
import tokenizers
import torch
import transformers
from lightning.pytorch.plugins.environments import LightningEnvironment

import opsnn.optim

FINETUNE = Path(__file__).parents[3] / "examples" / "pytorch" / "finetune.py"
WORDS = ["the", "café", "opens", "at", "nine", "and", "the", "guests", "arrive", "at", "ten"]
# The reference is torch's per-tensor loop. The gradient of attention's key bias is pure rounding
# error, which the default eps would scale up into a step.
TORCH = (torch.optim.AdamW, {"lr": 1e-2, "eps": 1e-6, "foreach": False})
OURS = (opsnn.optim.AdamW, {"lr": 1e-2, "eps": 1e-6})


def tiny_gpt(seed=0):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 16, "n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config)


def assert_native(optimizer):
    count = sum(len(group["params"]) for group in optimizer.param_groups)
    assert optimizer.last_step == opsnn.optim.StepReport(native=count)


def assert_same_weights(model, expected, tolerance=2e-6):
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), atol=tolerance, rtol=0)


@pytest.fixture
def finetune(tmp_path):
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys(WORDS))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    model = tiny_gpt()
    model.save_pretrained(tmp_path)

    def run(data, *words):
        text = tmp_path / "mon texte.txt"
        text.write_bytes(data)
        options = ["--model", str(tmp_path), "--steps", "4", "--length", "8"]
        runpy.run_path(str(FINETUNE))["main"]([str(text), *options, *words])

    return run


@pytest.mark.parametrize(
    ("optimizer", "encoding"),
    [("AdamW", "utf-8"), ("RMSprop", "utf-8-sig"), ("Adadelta", "utf-16")],
)
def test_example_shows_the_same_curve(finetune, capsys, optimizer, encoding):
    finetune("\r\n".join(WORDS * 4).encode(encoding), "--optimizer", optimizer)
    lines = capsys.readouterr().out.splitlines()
    curve = [list(map(float, line.split())) for line in lines if line[:1].isdigit()]
    assert [step for step, _, _ in curve] == [1, 2, 3, 4]
    assert all(ours == pytest.approx(theirs, abs=2e-5) for _, theirs, ours in curve)
    assert any(line.startswith("step()") for line in lines)


def test_example_notices_a_wrong_optimizer(finetune, monkeypatch):
    monkeypatch.setattr(opsnn.optim, "Adadelta", torch.optim.Adam)
    with pytest.raises(SystemExit, match="curves part"):
        finetune(" ".join(WORDS).encode(), "--optimizer", "Adadelta")


@pytest.mark.parametrize(("data", "cause"), [(b"the", "fewer than"), (b"caf\xe9 ", "UTF-8")])
def test_example_refuses_unusable_text(finetune, data, cause):
    with pytest.raises(SystemExit, match=cause):
        finetune(data)


def run_trainer(optimizer, folder, resume=None):
    """Six steps with warm-up, decay groups, accumulation and clipping; saves after three."""
    blocks = torch.randint(16, (24, 8), generator=torch.Generator().manual_seed(0))
    settings = transformers.TrainingArguments(
        folder,
        max_steps=6,
        save_steps=3,
        warmup_steps=2,
        weight_decay=0.1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    kind, options = optimizer
    trainer = transformers.Trainer(
        tiny_gpt(seed=1 if resume else 0),
        settings,
        train_dataset=[{"input_ids": block, "labels": block} for block in blocks],
        optimizer_cls_and_kwargs=(kind, dict(options)),
    )
    trainer.train(resume and str(resume))
    if optimizer is OURS:
        assert_native(trainer.optimizer.optimizer)
    return trainer.model


def test_trainer_matches_torch_and_resumes_in_both_directions(tmp_path):
    expected = run_trainer(TORCH, tmp_path / "torch")
    assert_same_weights(run_trainer(OURS, tmp_path / "ours"), expected)
    for optimizer, saved_by in [(OURS, "torch"), (TORCH, "ours")]:
        resumed = run_trainer(optimizer, tmp_path / "again", tmp_path / saved_by / "checkpoint-3")
        assert_same_weights(resumed, expected)


class Regression(lightning.LightningModule):
    def __init__(self, optimizer):
        super().__init__()
        torch.manual_seed(0)
        self.net = torch.nn.Sequential(
            torch.nn.Linear(5, 9), torch.nn.Tanh(), torch.nn.Linear(9, 1)
        )
        self.kind, self.options = optimizer

    def training_step(self, batch):
        return (self.net(batch) - batch.sum(1, keepdim=True)).square().mean()

    def configure_optimizers(self):
        optimizer = self.kind(self.parameters(), **self.options)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=8)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_lightning_matches_torch_with_clipping(tmp_path, precision):
    rows = torch.randn(32, 5, generator=torch.Generator().manual_seed(0))
    models = [Regression(TORCH), Regression(OURS)]
    for model in models:
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=1,
            precision=precision,
            gradient_clip_val=0.5,
            barebones=True,
            default_root_dir=tmp_path,
            # Or it would probe for a cluster, which can start MPI.
            plugins=LightningEnvironment(),
        )
        trainer.fit(model, torch.utils.data.DataLoader(rows, batch_size=4))
    assert_native(trainer.optimizers[0])
    assert_same_weights(models[1], models[0])
