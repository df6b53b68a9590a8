"""What reaches the terminal when something is wrong."""

import sys

import pytest
from click.testing import CliRunner

from precomp import DataError
from precomp_cli.main import commands

NAME = "b\nError: made up\x1b[2J\r\u2028"


def test_an_error_is_one_line_whatever_it_quotes():
    assert str(DataError(f"{NAME} is missing.")) == r"b\nError: made up\x1b[2J\r\u2028 is missing."


@pytest.mark.parametrize(
    "words", [["recipes", "yolov2", NAME], [f"--{NAME}"], ["verify", NAME], ["build", NAME]]
)
def test_an_argument_cannot_start_a_line(words):
    output = CliRunner().invoke(commands, words).output
    assert sum(line.startswith("Error:") for line in output.splitlines()) == 1
    assert "\x1b" not in output


def test_a_usage_error_hides_an_addresss_secrets():
    result = CliRunner().invoke(commands, ["recipes", "a", "http://me:hush@localhost/a?sig=hush"])
    assert result.exit_code == 2
    assert "localhost" in result.output
    assert "hush" not in result.output


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr("precomp.errors.sys", type(sys)("sys"))
    monkeypatch.setattr("precomp.errors.sys.platform", "win32", raising=False)
    result = CliRunner().invoke(commands, ["recipes"])
    assert (result.exit_code, "WSL" in result.output) == (1, True)
