import pytest
from click.testing import CliRunner

from trainsleuth.cli.main import trainsleuth


@pytest.fixture
def run():
    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(trainsleuth, [str(argument) for argument in arguments], stdin, catch_exceptions=False)

    return invoke
