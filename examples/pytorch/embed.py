"""all-MiniLM-L6-v2 embeds sentences, in eager PyTorch and compiled by opsnn.

It prints the sentences nearest to the first and both speeds, and fails if the embeddings differ.

    pip install transformers
    python examples/pytorch/embed.py "a question" "an answer" "another answer"
"""

import argparse
import os
import time

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "How can I make my neural network run faster on a laptop?",
    "Knead the dough for ten minutes, and leave it to rise overnight.",
    "Compiling a model fuses its operators, which speeds up inference on a CPU.",
    "The night train to Vienna leaves from the second platform.",
    "A laptop's battery lasts longer with the screen dimmed.",
    "Otters hold hands while they sleep.",
]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("sentences", nargs="*", default=SENTENCES)
sentences = parser.parse_args().sentences

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
batch = tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")
model = transformers.AutoModel.from_pretrained(NAME)
models = {"eager": model, "opsnn": torch.compile(model, backend="opsnn")}


@torch.no_grad()
def embed(model):
    """The mean of each sentence's tokens, as a unit vector."""
    states = model(**batch).last_hidden_state * batch.attention_mask[..., None]
    return torch.nn.functional.normalize(states.sum(1))


expected = embed(model)
seconds = {name: [] for name in models}
for _ in range(20):  # The first call compiles.
    for name, each in models.items():
        start = time.perf_counter()
        embeddings = embed(each)
        seconds[name].append(time.perf_counter() - start)
        torch.testing.assert_close(embeddings, expected, rtol=0, atol=1e-5)

similarities = (embeddings @ embeddings[0]).tolist()
for similarity, sentence in sorted(zip(similarities, sentences, strict=True), reverse=True):
    print(f"{similarity:5.2f}  {sentence}")
print()
for name, times in seconds.items():
    print(f"{name}{1e3 * min(times):8.1f} ms, {min(seconds['eager']) / min(times):.2f}x")
print("The embeddings agree.")
