"""whisper-tiny transcribes up to 30 seconds of speech, in eager PyTorch and on opsnn.

The encoder has one shape, and is compiled. The decoder's cache grows, and it runs with
opsnn.enable(). It prints the text and both speeds, and fails if the tokens are not eager's.
Without a file it has the program espeak-ng say a sentence.

    pip install transformers
    python examples/pytorch/transcribe.py speech.wav
"""

import argparse
import copy
import io
import os
import subprocess
import time
import wave

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import torch
import transformers

import opsnn

NAME, RATE, LONGEST = "openai/whisper-tiny", 16_000, 30
SENTENCE = "Hello. This is a test of speech recognition, and we are going to walk to the station."


def read_wav(file):
    """One channel, at Whisper's rate."""
    with wave.open(file) as sound:
        channels, width, rate = sound.getparams()[:3]
        data = sound.readframes(LONGEST * rate)
    if width != 2 or not data:
        raise wave.Error("it has no 16-bit samples")
    samples = np.frombuffer(data, "<i2").reshape(-1, channels).mean(1) / 32768
    length = len(samples) * RATE // rate
    return np.fft.irfft(np.fft.rfft(samples, norm="forward"), length, norm="forward")


def spoken(text):
    return io.BytesIO(
        subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text])
    )


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("wav", nargs="?", help="a WAV file of 16-bit samples")
path = parser.parse_args().wav
try:
    samples = read_wav(path or spoken(SENTENCE))
except (OSError, EOFError, wave.Error) as error:
    parser.error(
        f"cannot read {path} as WAV: {error}" if path else "name a file, or install espeak-ng"
    )

processor = transformers.AutoProcessor.from_pretrained(NAME)
model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(NAME)
inputs = processor(samples, sampling_rate=RATE, return_attention_mask=True, return_tensors="pt")

our_model = copy.deepcopy(model)
our_model.get_encoder().compile(backend="opsnn")


def eager():
    return model.generate(**inputs, task="transcribe")


def on_opsnn():
    with opsnn.enable():
        return our_model.generate(**inputs, task="transcribe")


expected = eager()
text = processor.decode(expected[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
print(text.strip(), end="\n\n")

seconds = {eager: [], on_opsnn: []}
for _ in range(4):  # The first call compiles.
    for way, times in seconds.items():
        start = time.perf_counter()
        tokens = way()
        times.append(time.perf_counter() - start)
        torch.testing.assert_close(tokens, expected)

for way, times in seconds.items():
    print(f"{way.__name__:<9}{1e3 * min(times):7.0f} ms, {min(seconds[eager]) / min(times):.2f}x")
print("The tokens agree.")
