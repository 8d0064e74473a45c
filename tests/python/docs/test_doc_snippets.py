"""Every snippet in the docs runs.

A Python block runs as it is. Any other, and one that assumes some names, needs a harness: a
function that is given the block, supplies what it assumes, and checks what it promises.
"""

import doctest
import functools
import json
import os
import re
import runpy
from unittest import mock

import numpy as np
import pytest
import torch
from doc_blocks import BLOCKS, QUOTED, REPOSITORY, block_with, each
from torch import nn
from torch.testing import assert_close

import opsnn.optim
from opsnn import ops

HARNESSES = {}


def harness(phrase):
    """For the one block that holds this phrase."""
    return functools.partial(HARNESSES.__setitem__, phrase)


@each([block for block in BLOCKS if block.language != "sh"])
def test_snippet(block, shell):
    found = [run for phrase, run in HARNESSES.items() if phrase in block.text]
    assert found or block.language == "python", f"nothing runs {block}: give it a harness here"
    (found[0] if found else execute)(block, shell)


def test_each_harness_has_a_block_of_its_own():
    assert len({block_with(phrase) for phrase in HARNESSES}) == len(HARNESSES)


@functools.cache
def source_without_spaces():
    patterns = ("src/**/*.h", "src/**/*.cc", "include/**/*.h", "python/opsnn/**/*.py")
    paths = [path for pattern in patterns for path in REPOSITORY.glob(pattern)]
    return "".join(word for path in paths for word in path.read_text().split())


@each(QUOTED)
def test_the_guide_quotes_the_source(block):
    is_quoted = "".join(block.text.split()) in source_without_spaces()
    assert is_quoted, block.text


def execute(block, shell, **given):
    # From a file, so that torch.compile and tracebacks find the source.
    path = shell.folder / f"{block.page}-{block.line}.py"
    path.write_text(block.text)
    return runpy.run_path(str(path), given)


def linear():
    torch.manual_seed(0)
    return nn.Linear(4, 2)


def train_once(names):
    model, optimizer = names["model"], names["optimizer"]
    model(torch.ones(1, 4, dtype=model.weight.dtype)).sum().backward()
    optimizer.step()
    assert (optimizer.last_step.native, optimizer.last_step.fallbacks) == (2, ())
    return optimizer.state[model.weight]


@harness("AdamW(model.parameters(), lr=1e-3)")
def _(block, shell):
    assert train_once(execute(block, shell, model=linear()))["step"] == 1


@harness("or, for eager code")
def _(block, shell):
    model, x = linear(), torch.ones(1, 4)
    opsnn.report(reset=True)
    assert_close(execute(block, shell, model=model, torch=torch)["model"](x), model(x))
    assert [(row.operator, row.reason) for row in opsnn.report().rows] == [("aten.addmm", None)]


@harness('rounding="kahan"')
def _(block, shell):
    assert "compensation" in train_once(execute(block, shell, model=linear(), opsnn=opsnn))


@harness("fully_shard(")
def _(block, shell):
    from torch import distributed
    from torch.distributed.fsdp import fully_shard

    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        shard = functools.partial(fully_shard, mesh=distributed.init_device_mesh("cpu", (1,)))
        state = train_once(execute(block, shell, model=linear(), opsnn=opsnn, fully_shard=shard))
        assert state["master"].to_local().dtype == torch.float32
    finally:
        distributed.destroy_process_group()


@harness(">>> optimizer.last_step")
def _(block, shell):
    params = [nn.Parameter(torch.ones(2)) for _ in range(76)]
    for index, param in enumerate(params):
        param.grad = torch.ones(2) if index else torch.ones(2).to_sparse()
    names = {"optimizer": opsnn.optim.SGD(params)}
    session = doctest.DocTestParser().get_doctest(block.text, names, str(block), None, 0)
    assert doctest.DocTestRunner(verbose=False).run(session).failed == 0


@harness("last_step.grad_norm")
def _(block, shell):
    model = linear()
    model.bias.grad = torch.tensor([3.0, 4])
    report = execute(block, shell, model=model, AdamW=opsnn.optim.AdamW)["optimizer"].last_step
    assert (report.grad_norm, report.skipped) == (5, False)


@harness("ops.Softmax(ops.Matmul(")
def _(block, shell):
    names = execute(block, shell)
    assert (names["y"] == 0.25).all()
    var, grad = torch.ones(2, 1000, dtype=torch.float64)
    var.grad, oracle = grad, torch.optim.Adadelta([var], lr=1, rho=0.9, eps=1e-6)
    oracle.step()
    oracle.step()
    assert_close(torch.from_numpy(names["var"]), var.float())


@harness("ops.register_with_torch()")
def _(block, shell):
    assert_close(execute(block, shell)["params"], [torch.full((1000,), 0.99)])


@harness("FusedAdam: gradsRef[2]")
def _(block, shell):
    params, grads, m, v = (list(np.ones((3, 4, 2), np.float32)) for _ in range(4))
    grads[2] = grads[2].ravel()
    with pytest.raises(ValueError) as refusal:
        ops.FusedAdam(params, grads, m, v, stateSteps=[0, 0, 0])
    assert str(refusal.value) == block.text.strip()


@harness("out_of_bounds at core")
def _(block, shell):
    shell.build_tutorial()
    code = "import numpy, opsnn.ops; x = numpy.ones(1001, 'f'); opsnn.ops.AddOutOfBounds(x, x)"
    variables = "OPSNN_DEVICE=sim OPSNN_PLUGINS=build/add/libbroken_add.so"
    assert block.text.strip() in shell.run(f'! {variables} python -c "{code}"')


def check_plugin(shell, name, source):
    (shell.folder / f"{name}.cc").write_text(source)
    shell.compile(f"c++ -std=c++20 -shared -fPIC {name}.cc -o lib{name}.so")
    shell.run(f"opsnn check {name} --plugin lib{name}.so --dtype float32 --shape 1001")


@harness("OPSNN_PLUGIN {")
def _(block, shell):
    check_plugin(shell, "TutorialSwish", block.text)


GATE = """
#include <cmath>
#include "opsnn/author.hpp"
using namespace opsnn::author;

void Reference(double g, double u, double& y) { y = g / (1 + std::exp(-g)) * u; }

OPSNN_PLUGIN {
  const Definition definition{.name = "Gate",
                              .params = {Input("g", ""), Input("u", ""), Output("y", "")}};
  SNIPPET
}
"""


@harness("AddVectorFormula(definition,")
def _(block, shell):
    check_plugin(shell, "Gate", GATE.replace("SNIPPET", block.text))


@harness("--> matrix unit -->")
def _(block, shell):
    report = json.loads(shell.run("opsnn explain Matmul a=32,32 b=32,32 --json"))
    assert set(re.findall(r"(\w+) buffer", block.text)) == {q["space"] for q in report["buffers"]}


KERNEL = """
#include "examples/plugins/tutorial_add/add.hpp"
using namespace tutorial;

void Double(Core& core) {
  const auto plan = core.ReadPlan<AddPlan>();
  const GlobalTensor x_global = core.Tensor("x"), y_global = core.Tensor("y");
  const Queue in = core.MakeQueue("in", plan.tileLength, 2);
  const Queue out = core.MakeQueue("out", plan.tileLength, 2);
  const int64_t start = core.index() * plan.coreLength;
  const int64_t end = std::min(start + plan.coreLength, plan.totalLength);
  for (int64_t first = start; first < end; first += plan.tileLength) {
    const int64_t count = std::min(plan.tileLength, end - first);
    SNIPPET
  }
}

OPSNN_PLUGIN {
  AddKernel({.name = "Double", .params = {Input("x", "input"), Output("y", "result")}}, TileAdd,
            Double, +[](double x, double& y) { y = x + x; });
}
"""


@harness("in.Acquire();")
def _(block, shell):
    check_plugin(shell, "Double", KERNEL.replace("SNIPPET", block.text))


C_PRELUDE = """
#include <stdio.h>
#include "acl/acl.h"
#include "opsnn/movement.h"
#include "opsnn/optimizers.h"

static aclTensor* Tensor(void* data, aclDataType dtype, int64_t count) {
  const int64_t stride = 1;
  return aclCreateTensor(&count, 1, dtype, &stride, 0, ACL_FORMAT_ND, &count, 1, data);
}
"""


def run_c(shell, source):
    (shell.folder / "snippet.c").write_text(C_PRELUDE + source)
    shell.compile("cc -std=c99 -Wall -Werror snippet.c -o snippet")
    return shell.run("OPSNN_DEVICE=cpu ./snippet")


CLIPPED_STEP = r"""
static aclTensorList* List(void* data, aclDataType dtype, int64_t count) {
  return aclCreateTensorList((const aclTensor*[]){Tensor(data, dtype, count)}, 1);
}

int main(void) {
  uint16_t ones[] = {0x3f80, 0x3f80};
  float master[] = {1, 1}, gradient[] = {3, -4}, mean[2] = {0}, square[2] = {0}, count = 0, length;
  aclTensorList *weights = List(ones, ACL_BF16, 2), *masters = List(master, ACL_FLOAT, 2),
                *grads = List(gradient, ACL_FLOAT, 2), *m = List(mean, ACL_FLOAT, 2),
                *v = List(square, ACL_FLOAT, 2), *steps = List(&count, ACL_FLOAT, 1);
  aclTensor* norm = Tensor(&length, ACL_FLOAT, 1);
  static char workspace[1 << 16];
  uint64_t size;
  aclOpExecutor* executor;
  aclrtStream stream = NULL;
  SNIPPET
  aclrtSynchronizeStream(stream);
  printf("[%.7g, %.7g, %.7g, %.7g, %.7g]", length, mean[0], mean[1], master[0], master[1]);
}
"""


@harness("opsnnAdamStepV2GetWorkspaceSize(")
def _(block, shell):
    printed = run_c(shell, CLIPPED_STEP.replace("SNIPPET", block.text))
    # The gradient is clipped to [0.6, -0.8]; a weight decays by 1e-5, and moves by 1e-3.
    expected = [5, 0.06, -0.08, 0.99899, 1.00099]
    assert json.loads(printed) == pytest.approx(expected, rel=1e-6)


OVERRUN = r"""
int main(void) {
  static float source[256];
  void* block;
  uint64_t size;
  aclOpExecutor* executor;
  aclrtMalloc(&block, 160, ACL_MEM_MALLOC_HUGE_FIRST);
  aclTensor *to = Tensor(block, ACL_FLOAT, 256), *from = Tensor(source, ACL_FLOAT, 256);
  aclnnInplaceCopyGetWorkspaceSize(to, from, &size, &executor);
  if (aclnnInplaceCopy(NULL, 0, executor, NULL) != ACLNN_SUCCESS) puts(aclGetRecentErrMsg());
  return 0;
}
"""


@harness("inside the aclrtMalloc block")
def _(block, shell):
    found = run_c(shell, OVERRUN)
    assert len({re.sub("0x[0-9a-f]+", "", text.strip()) for text in (found, block.text)}) == 1


@harness("phase 1: aclnnAddGetWorkspaceSize")
def _(block, shell):
    paths = re.findall(r"[\w/]+\.(?:cc|h)\b", block.text)
    assert len(paths) > 5
    assert [path for path in paths if not (REPOSITORY / "src" / path).exists()] == []
