"""Checks an operator against a float64 reference: the machinery behind `opsnn check`."""
