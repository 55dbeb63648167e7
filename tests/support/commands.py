"""Runs the installed `whycert` command: in this process through its entry point, or as its own."""

import json
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

import pytest

COMMAND = Path(sys.executable).with_name("whycert")
CLEAN = "income,debt,age,owner\n50,0.25,40,True\n150,,61,False\n"


def in_process(monkeypatch, capsys):
    (entry,) = entry_points(group="console_scripts", name="whycert")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["whycert", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            entry.load()()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


def as_process(*words, **options):
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True, **options)
    return SimpleNamespace(code=done.returncode, out=done.stdout, err=done.stderr)


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
