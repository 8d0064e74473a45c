"""Every command in the docs is run, or else is checked for what it names."""

import re
import shlex

import pytest
from doc_blocks import FENCED, PAGES, REPOSITORY, blocks_in, each
from doc_shell import ELSEWHERE, FAILING, SLOW, STAND_INS, commands_of, entry, without_variables

from opsnn import cli
from opsnn.cli import _bench
from opsnn.cli._bench import models

COMMANDS = sorted({command for block in blocks_in("sh") for command in commands_of(block)})
MAKEFILE = (REPOSITORY / "Makefile").read_text()


@each(blocks_in("sh"))
def test_shell_block(block, shell):
    if not any(map(shell.runs, commands_of(block))):
        pytest.skip("its commands are slow, or are run elsewhere")
    shell.run_block(block)


def test_the_tables_name_only_what_exists():
    keys = [*SLOW, *STAND_INS, *ELSEWHERE, *FAILING]
    assert [key for key in keys if not any(entry([key], command) for command in COMMANDS)] == []
    for runner in ELSEWHERE.values():
        if runner.startswith("make "):
            check_make(runner.split()[1:])
        else:
            assert (REPOSITORY / runner).is_file()


def check_make(words):
    for word in words:
        name, is_variable, _ = word.partition("=")
        assert re.search(rf"\b{name}\b" if is_variable else rf"^{name}:", MAKEFILE, re.M), word


def check_cmake_names(text):
    lists = "".join(p.read_text() for p in REPOSITORY.glob("[bs]*/CMakeLists.txt"))
    lists += (REPOSITORY / "CMakeLists.txt").read_text()
    for option in re.findall(r"(?:-D|cmake\.define\.)(OPSNN_\w+)", text):
        assert f"option({option} " in lists
    for target in re.findall(r"(?:--target |build/dev/bench/(?:lib)?)(\w+)", text):
        made = rf"add_(executable|library)\({target}\s|configure_file\(\S+ {target}\s"
        assert re.search(made, lists), target


@pytest.mark.parametrize("command", [c for c in COMMANDS if entry([*SLOW, *ELSEWHERE], c)])
def test_a_command_that_is_put_off_names_what_exists(command, parser_of):
    program, *words = shlex.split(without_variables(command), comments=True)
    check_cmake_names(command)
    if program == "make":
        check_make(words)
    elif program == "opsnn":
        arguments = parser_of(words[0]).parse_intermixed_args(words[1:])
        if words[:2] == ["bench", "models"]:
            names, filters = models.cases.sort_words(arguments.cases[1:])
            assert names or models.cases.choose(filters, ["fp32", "bf16"])
        elif words[0] == "bench":
            assert _bench.choose(arguments.cases)
    elif program.endswith("python"):
        source = (REPOSITORY / words[0]).read_text()
        assert [word for word in words if word[:2] == "--" and f'"{word}"' not in source] == []
    elif program == "micromamba":
        tested = (REPOSITORY / "scripts/npu_env.sh").read_text()
        assert all(f"version={minor}" in tested for minor in re.findall(r"=(2\.\d+)", command))
        for options in re.findall(r"opsnn env(.*?)\)", command):
            parser_of("env").parse_args(options.split())
    elif program == "pip":
        scripts = [REPOSITORY / "pyproject.toml", REPOSITORY / "scripts/llama/install.sh"]
        package = next(word for word in words[1:] if word[0] != "-")
        is_project = (REPOSITORY / package / "pyproject.toml").exists()
        assert is_project or any(package in script.read_text() for script in scripts)
    else:
        assert program in ("cmake", "build/dev/bench/opsnn_bench"), "say here how to check it"


def test_commands_in_prose_name_what_exists(parser_of):
    prose = "".join(FENCED.sub("", page.read_text()) for page in PAGES)
    spans = [without_variables(span).split() for span in re.findall(r"`([^`]+)`", prose)]
    assert {"make", "opsnn"} <= {program for program, *_ in spans}
    for program, *words in spans:
        if program == "make":
            check_make(word for word in words if word[0] != "-")
        elif program == "opsnn" and words:
            assert words[0] in cli._COMMANDS
            flags = {word for word in words if word.startswith("--")}
            assert flags <= parser_of(words[0])._option_string_actions.keys()
        for word in [program, *words]:
            if re.fullmatch(r"(scripts|tests|bench|examples|python)/[\w/]+\.(py|sh)", word):
                assert (REPOSITORY / word).is_file()
