import pytest

pytest.register_assert_rewrite("doc_blocks", "doc_shell")


@pytest.fixture(scope="session")
def shell(tmp_path_factory, pytestconfig):
    from doc_shell import Shell

    return Shell(tmp_path_factory.mktemp("docs"), pytestconfig.getoption("--slow-docs"))
