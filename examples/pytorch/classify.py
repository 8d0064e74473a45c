"""ResNet-50 classifies an image: in eager PyTorch, compiled by opsnn, and with frozen weights.

It prints the likeliest classes and each speed, and fails if the logits are not eager's. Without a
file it takes the sample photograph that comes with matplotlib.

    pip install transformers torchvision matplotlib
    python examples/pytorch/classify.py photo.jpg
"""

import argparse
import os
import time

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers
from PIL import Image

NAME = "microsoft/resnet-50"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("image", nargs="?")
path = parser.parse_args().image
if path is None:
    from matplotlib import cbook

    path = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
try:
    image = Image.open(path).convert("RGB")
except OSError as error:
    parser.error(str(error))

processor = transformers.AutoImageProcessor.from_pretrained(NAME)
model = transformers.AutoModelForImageClassification.from_pretrained(NAME)
# Convolutions are faster in this layout, in PyTorch and in opsnn.
model.to(memory_format=torch.channels_last)
pixels = processor(image, return_tensors="pt").pixel_values.to(memory_format=torch.channels_last)

models = {
    "eager": model,
    "opsnn": torch.compile(model, backend="opsnn"),
    # A promise that the weights will not change, so that they can be folded and packed.
    "frozen": torch.compile(model, backend="opsnn", options={"freeze": True}),
}

seconds = {name: [] for name in models}
with torch.no_grad():
    expected = model(pixels).logits
    for _ in range(10):  # The first call compiles.
        for name, each in models.items():
            start = time.perf_counter()
            logits = each(pixels).logits
            seconds[name].append(time.perf_counter() - start)
            torch.testing.assert_close(logits, expected, rtol=0, atol=1e-3)

for probability, index in zip(*logits[0].softmax(0).topk(3), strict=True):
    print(f"{probability:6.1%}  {model.config.id2label[int(index)]}")
print()
for name, times in seconds.items():
    print(f"{name:<7}{1e3 * min(times):7.1f} ms, {min(seconds['eager']) / min(times):.2f}x")
print("The logits agree.")
