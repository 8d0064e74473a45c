"""A model in llama.cpp, wholly on its CANN device or wholly on its own CPU back end."""

import ctypes
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import llama_cpp as L
import numpy as np
from modes import THREADS, Mode
from numpy.typing import NDArray

_log: list[bytes] = []


@L.llama_log_callback
def _keep_log(_level: int, text: bytes, _user: object) -> None:
    if len(_log) < 20_000:
        _log.append(text)


L.llama_log_set(_keep_log, None)
L.llama_backend_init()


def _failure() -> RuntimeError:
    return RuntimeError(b"".join(_log[-5:]).decode(errors="replace"))


def quantize(source: Path, kind: str, target: Path) -> None:
    """As llama-quantize does by default."""
    options = L.llama_model_quantize_default_params()
    options.ftype = getattr(L, f"LLAMA_FTYPE_MOSTLY_{kind.upper()}")
    if L.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options)) != 0:
        raise _failure()


@functools.cache
def _load(path: Path, cann: bool, mapped: bool, repack: bool) -> tuple[int, bool]:
    """The model, and whether the CPU back end has repacked any of its weights."""
    _log.clear()
    options = L.llama_model_default_params()
    no_devices = (ctypes.c_void_p * 1)()
    options.n_gpu_layers = 1000 if cann else 0
    if not cann:
        # With a device in sight, its pinned host memory would displace the repacked weights.
        options.devices = ctypes.addressof(no_devices)
        options.load_mode = L.LLAMA_LOAD_MODE_MMAP if mapped else L.LLAMA_LOAD_MODE_NONE
        options.use_extra_bufts = repack
    model = L.llama_model_load_from_file(bytes(path), options)
    if not model:
        raise _failure()
    log = b"".join(_log)
    offloaded = re.search(rb"offloaded (\d+)/(\d+) layers", log)
    if cann and (offloaded is None or offloaded[1] != offloaded[2]):
        raise RuntimeError("not every layer is on the CANN device")
    if not cann and re.search(rb"CANN\S* +model buffer", log):
        raise RuntimeError("the CPU back end keeps weights in the CANN device's memory")
    return model, re.search(rb"(REPACK|AMX) +model buffer", log) is not None


class Session:
    def __init__(self, path: Path, mode: Mode, context: int = 512) -> None:
        self._model, self.repacked = _load(path, mode.cann, mode.mapped, mode.repack)
        _log.clear()
        options = L.llama_context_default_params()
        options.n_ctx = context
        options.n_threads = options.n_threads_batch = THREADS
        options.flash_attn_type = int(mode.flash)
        options.op_offload = mode.cann
        os.environ["GGML_CANN_ACL_GRAPH"] = "on" if mode.graphs else "off"  # Read for each context.
        self._context = L.llama_init_from_model(self._model, options)
        if not self._context:
            raise _failure()
        if not mode.cann and re.search(rb"CANN\S* +\w+ buffer", b"".join(_log)):
            raise RuntimeError("the CPU back end gives work to the CANN device")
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
