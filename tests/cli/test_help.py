import importlib
import shlex

import pytest
import typer

from tests import support
from zoo._cli.commands import HELP


def test_no_summary_is_cut_off_or_wrapped():
    shown = support.cli("--help").stdout
    assert all(summary in shown for summary, _ in HELP.values())
    assert "zoo tune pose --calibration crops/" in support.cli("tune", "--help").stdout


@pytest.mark.parametrize("name", HELP)
def test_each_example_is_understood(name):
    (app := typer.Typer()).command()(importlib.import_module(f"zoo._cli.{name}").command)
    for example in HELP[name][1]:
        assert typer.main.get_command(app).make_context(name, shlex.split(example)).params
