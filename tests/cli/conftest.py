import shutil

import pytest

from percepfuse.cli import main


@pytest.fixture
def folder(first_run, tmp_path, monkeypatch):
    """Work in a copy of the folder that the module's `first_run` left."""
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
