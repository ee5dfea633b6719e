import importlib
import inspect
import shlex

import pytest
import typer

import zoo
from tests import support
from zoo._cli.examples import HELP
from zoo._core.options import options_of
from zoo._options import commands


def test_no_summary_is_cut_off_or_wrapped():
    shown = support.cli("--help").stdout
    assert all(summary in shown for summary, _ in HELP.values())
    assert "zoo tune pose --calibration crops/" in support.cli("tune", "--help").stdout


@pytest.mark.parametrize("name", HELP)
def test_each_example_is_understood(name):
    (app := typer.Typer()).command()(importlib.import_module(f"zoo._cli.{name}").command)
    for example in HELP[name][1]:
        assert typer.main.get_command(app).make_context(name, shlex.split(example)).params


@pytest.mark.parametrize(
    ("function", "group"),
    [
        ("bench", commands.TimingOptions),
        ("evaluate", commands.ScoringOptions),
        ("train", commands.FittingOptions),
        ("track_all", commands.VideoOptions),
    ],
)
def test_a_flag_has_the_default_of_its_keyword(function, group):
    keywords = inspect.signature(getattr(zoo, function)).parameters
    defaults = {name: option.default for name, (_, option) in options_of(group).items()}
    assert defaults == {name: keywords[name].default for name in defaults}
