import json
from typing import NamedTuple

import pytest

from meanmap.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def failed_with(self, *messages):
        assert self.status == 2
        assert self.err.splitlines()[-1].startswith("meanmap: error: ")
        assert [line for line in self.err.splitlines() if "meanmap: note: " not in line][1:] == []
        assert [message for message in messages if message not in self.err] == [], self.err
        return True


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty directory. The first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, *extra_arguments):
        status = main([*arguments.split(), *extra_arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_command
