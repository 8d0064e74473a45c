"""The refusals of the table that the cuda device does not make, since it reads no tensor first."""

from opsnn._check.rows import REFUSALS


def drop_those_of_data(op):
    """A divisor that is a number is still refused."""
    if any(param.name == "y" and param.is_tensor for param in op.params):
        kept = [each for each in REFUSALS[op.name] if "divisors other than 0" not in each.pattern]
        REFUSALS[op.name] = kept
