"""What torch's own optimizer tests try."""

import torch

# Importing torch's test support would otherwise freeze the backend flags for all later tests.
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal import common_optimizers

INFOS = {info.optim_cls.__name__: info for info in common_optimizers.optim_db}


def configurations_of(name, dtype):
    inputs = common_optimizers._get_optim_inputs_including_global_cliquey_kwargs(
        "cpu", dtype, INFOS[name], skip=("differentiable",)
    )
    assert len(inputs) >= 4
    return [each.kwargs for each in inputs]
