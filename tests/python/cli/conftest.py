import json

import pytest

from opsnn.cli import main


class Command:
    """Runs `opsnn` in this process, which is quicker than starting it."""

    def __init__(self, capsys):
        self._capsys = capsys

    def text(self, *words):
        status = main([str(word) for word in words])
        out, err = self._capsys.readouterr()
        assert status == 0, err
        return out

    def json(self, *words):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.text(*words, "--json"), parse_constant=refuse)

    def error(self, *words):
        status = main([str(word) for word in words])
        out, err = self._capsys.readouterr()
        assert status != 0
        assert out == ""
        (line,) = err.splitlines()
        assert line.startswith("opsnn: ")
        return line


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
