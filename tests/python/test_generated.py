"""What `make generate` writes is current, and its records hold on to every public name."""

import shutil

import pytest
from support import REPOSITORY, python

FOLDERS = ("docs", "include", "src/api/aclnn/operators", "tests/checks")
GENERATOR = REPOSITORY / "scripts/generate"
SIGNATURES = "tests/python/signatures.txt"


@pytest.fixture
def tree(tmp_path):
    for folder in FOLDERS:
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    (tmp_path / SIGNATURES).parent.mkdir()
    shutil.copy(REPOSITORY / SIGNATURES, tmp_path / SIGNATURES)
    return tmp_path


def generate(tree, changed, status=0):
    return python(GENERATOR, "--root", tree, "--changed", changed, status=status)


def contents(root):
    paths = [root / SIGNATURES, *(path for each in FOLDERS for path in (root / each).rglob("*.*"))]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def pretend_earlier_declarations(tree):
    """Without Neg, with Gone and a family of its own, and with other parameters of Elu and Mm."""
    replace(tree / "tests/checks/exports.txt", "aclnnNeg", "aclnnGone")
    replace(tree / "tests/checks/prototypes.txt", "aclnnMm(const", "aclnnMm(float f, const")
    replace(tree / SIGNATURES, "ops.Elu(x, alpha=1", "ops.Elu(x, alpha=2")
    replace(tree / "include/opsnn/elementwise.h", "aclnnNeg", "aclnnGone")
    shutil.move(tree / "src/api/aclnn/operators/products.cc", tree / "src/api/aclnn/operators/x.cc")


def test_generated_files_are_current(tree):
    """It also runs the example on each operator's page."""
    pretend_earlier_declarations(tree)
    generate(tree, "Gone Elu Mm")
    stale = {name for name, _ in contents(tree).items() ^ contents(REPOSITORY).items()}
    assert not stale, "run `make generate`"


def test_a_public_name_cannot_go_or_change_unannounced(tree):
    pretend_earlier_declarations(tree)
    before = contents(tree)
    done = generate(tree, "Neg Go El M x alpha", status=1)
    for line in ("aclnnGone@@", "aclnnGoneGetWorkspaceSize@@", "aclnnMm(float f", "ops.Elu(x"):
        assert line in done.stderr
    assert contents(tree) == before
