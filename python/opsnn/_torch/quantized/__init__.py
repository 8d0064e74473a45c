"""The layers that `opsnn.quantize` makes. docs/quantization.md describes them."""
