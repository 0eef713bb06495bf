import pytest
from hypothesis import settings

from auricle.cli.main import run_command

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty directory. Returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_arguments(*arguments):
        return run_command([str(argument) for argument in arguments]), *capsys.readouterr()

    return run_arguments
