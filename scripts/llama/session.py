"""A model in llama.cpp, wholly on its CANN device or wholly on its own CPU back end."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path

import llama_cpp as L
import numpy as np
from numpy.typing import NDArray

_log: list[bytes] = []


@L.llama_log_callback
def _keep_log(_level: int, text: bytes, _user: object) -> None:
    if len(_log) < 20_000:
        _log.append(text)


def start() -> None:
    L.llama_log_set(_keep_log, None)
    L.llama_backend_init()


class Session:
    def __init__(self, path: Path, *, cann: bool, flash: bool, threads: int, context: int) -> None:
        _log.clear()
        weights = L.llama_model_default_params()
        self._no_devices = (ctypes.c_void_p * 1)()
        weights.n_gpu_layers = 1000 if cann else 0
        if not cann:
            weights.devices = ctypes.addressof(self._no_devices)
        self._model = L.llama_model_load_from_file(bytes(path), weights)
        if not self._model:
            raise RuntimeError(b"".join(_log[-5:]).decode(errors="replace"))
        offloaded = re.search(rb"offloaded (\d+)/(\d+) layers", b"".join(_log))
        if cann and (offloaded is None or offloaded[1] != offloaded[2]):
            raise RuntimeError("not every layer is on the CANN device")

        options = L.llama_context_default_params()
        options.n_ctx = context
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash)
        self._context = L.llama_init_from_model(self._model, options)
        self._vocabulary = L.llama_model_get_vocab(self._model)
        self._batch = L.llama_batch_init(512, 0, 1)
        self._position = 0
        self.layers = L.llama_model_n_layer(self._model)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (L.llama_token * len(data))()
        count = L.llama_tokenize(self._vocabulary, data, len(data), tokens, len(data), False, True)
        return tokens[:count]

    def detokenize(self, tokens: Sequence[int]) -> str:
        text = ctypes.create_string_buffer(256 * len(tokens))
        array = (L.llama_token * len(tokens))(*tokens)
        size = L.llama_detokenize(
            self._vocabulary, array, len(tokens), text, len(text), False, False
        )
        return text.raw[:size].decode(errors="replace")

    def restart(self) -> None:
        L.llama_memory_clear(L.llama_get_memory(self._context), False)
        self._position = 0

    def feed(self, tokens: Sequence[int], *, every: bool = False) -> NDArray[np.float32]:
        """The logits after the last token, or after every one. They last until the next call."""
        batch = self._batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i] = token, self._position + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = every or i == len(tokens) - 1
        self._position += len(tokens)
        if status := L.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        shape = (len(tokens) if every else 1, L.llama_vocab_n_tokens(self._vocabulary))
        return np.ctypeslib.as_array(L.llama_get_logits(self._context), shape)

    def generate(self, prompt: Sequence[int], count: int) -> list[int]:
        """Always the likeliest token."""
        tokens = [int(self.feed(prompt).argmax())]
        while len(tokens) < count:
            tokens.append(int(self.feed(tokens[-1:]).argmax()))
        return tokens
