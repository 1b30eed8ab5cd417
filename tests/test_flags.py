"""The flags that are generated from the option types."""

from dataclasses import dataclass

import click
import pytest
from click.testing import CliRunner

from worldloom.access.options import AccessOptions
from worldloom.cli.main import main
from worldloom.cli.options import from_flags, options_of
from worldloom.cli.serve import serve
from worldloom.flags import flag, positive_flag
from worldloom.router.options import ListenOptions, RouterOptions
from worldloom.stage_options import StageOptions


@dataclass(frozen=True)
class Sample:
    queue_length: int = flag(0, "Help.", min=0, max=8)
    seconds: float | None = positive_flag(None, "Help.")
    mode: str = flag("a", "Help.", choices=("a", "b"))
    names: tuple[str, ...] = flag(("x",), "Help.")
    warm: bool = flag(True, "Help.")
    graphs: bool = flag(False, "Help.")
    key: str | None = flag(None, "Help.", secret=True)
    internal: int = 3


def parsed(*arguments):
    return from_flags(Sample, options_of(Sample)(click.Command("sample")).make_context("", list(arguments)).params)


def test_each_kind_of_field_becomes_a_flag_and_a_variable(monkeypatch):
    assert parsed() == Sample()
    given = parsed("--queue-length=8", "--seconds=.5", "--mode=b", "--names=p", "--names=q", "--no-warm", "--graphs")
    assert given == Sample(8, 0.5, "b", ("p", "q"), False, True)
    monkeypatch.setenv("WORLDLOOM_QUEUE_LENGTH", "2")
    monkeypatch.setenv("WORLDLOOM_KEY", "hunter2")
    assert parsed() == Sample(queue_length=2, key="hunter2")
    assert "hunter2" not in repr(parsed())


@pytest.mark.parametrize("wrong", ["--queue-length=9", "--queue-length=1.5", "--seconds=0", "--mode=c", "--internal=1"])
def test_a_wrong_value_is_refused_by_its_flag(wrong):
    with pytest.raises(click.UsageError) as error:
        parsed(wrong)
    assert wrong.split("=")[0] in error.value.format_message()


@pytest.mark.parametrize("kind", [StageOptions, RouterOptions, ListenOptions, AccessOptions])
def test_serve_without_flags_has_the_types_defaults(kind):
    assert from_flags(kind, serve.make_context("serve", []).params) == kind()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sessions list --server=", "no server address"),
        ("sessions export a b.world --start-frame=0", "are for an .mp4 file"),
        ("sessions export a b.gif", "must end in .mp4"),
        ("play --server=127.0.0.1:1 --retain-days=1", "--retain-days sets up a server"),
    ],
)
def test_a_client_command_refuses_before_it_calls(arguments, cause):
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code and cause in result.output, result.output
