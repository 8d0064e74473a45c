"""Runs PyTorch's own programs on opsnn. docs/architecture.md follows a model through it."""
