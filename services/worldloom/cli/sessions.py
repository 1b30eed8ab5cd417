"""`worldloom sessions`: a client for a server's worlds."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from worldloom.cli.backend import backend, label_option, name_argument
from worldloom.cli.connecting import on_command_line, with_client
from worldloom.cli.options import delivery_options
from worldloom.cli.output import json_flag, print_json, print_list, print_table, progress
from worldloom.client import Client, Session, UsageRecord
from worldloom.client.requests import ORDERS, SCOPES

count = click.IntRange(0, 2**31)
time = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"])


@click.group(commands=dict(backend.commands))
def sessions() -> None:
    """Look at and manage the worlds on a server."""


@sessions.command("list")
@label_option("Only the worlds that have this label.")
@click.option("--order", default="last_created", type=click.Choice(list(ORDERS)), help="The latest comes first.")
@json_flag
@with_client
def list_(client: Client, as_json: bool, **choice: Any) -> None:
    """List your worlds."""
    header = "NAME", "STATE", "MODE", "CHUNKS", "BYTES", "UPDATED", "LABELS", "PROMPT"
    print_list(list(client.list_sessions(**choice)), as_json, header, _row)


def _row(session: Session) -> tuple[object, ...]:
    prompt = session.prompt if isinstance(session.prompt, str) else session.prompt.scene or ""
    prompt = prompt or session.description.environment
    counts = session.chunk_count, session.size_bytes
    short = prompt if len(prompt) <= 40 else f"{prompt[:37]}..."
    return session.name, session.state, session.mode, *counts, session.update_time, session.labels, short


@sessions.command()
@name_argument
@json_flag
@with_client
def show(client: Client, name: str, as_json: bool) -> None:
    """Show one world."""
    session = client.get_session(name)
    if as_json:
        print_json(session)
    else:
        print_table(None, vars(session).items())


@sessions.command()
@name_argument
@click.option("--chunk", type=count, help="The last by default.")
@with_client
def state(client: Client, name: str, chunk: int | None) -> None:
    """Print a world's pose, subjects, events, facts and exact prompt at one chunk, as JSON."""
    print_json(client.get_world_state(name, chunk))


@sessions.command()
@name_argument
@with_client
def pause(client: Client, name: str) -> None:
    """Stop a world after the chunk in progress."""
    session = client.pause_session(name)
    click.echo(f"{session.name} is {session.state}")


@sessions.command()
@name_argument
@with_client
def resume(client: Client, name: str) -> None:
    """Let a paused world go on."""
    session = client.resume_session(name)
    click.echo(f"{session.name} is {session.state}")


@sessions.command()
@name_argument
@click.option("--chunk-count", type=count, help="Chunks to take from the start. All by default.")
@click.option("--mode", type=click.Choice(["real_time", "stepped"]), help="The parent's by default.")
@click.option("--seed", type=int, help="For what is still to come. The parent's by default.")
@delivery_options
@with_client
def fork(client: Client, name: str, chunk_count: int | None, deliver: str | None, **changes: Any) -> None:
    """Start a new world from this one's past, and print its name."""
    click.echo(client.fork_session(name, chunk_count, delivery=deliver, **changes).name)


@sessions.command()
@name_argument
@click.option("--chunk-count", type=count, required=True, help="Chunks to keep.")
@with_client
def rewind(client: Client, name: str, chunk_count: int) -> None:
    """Delete a world's later chunks. To keep them, fork instead."""
    session = client.rewind_session(name, chunk_count)
    click.echo(f"{session.name} has {session.chunk_count} chunks")


@sessions.command()
@name_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--start-frame", default=0, type=count, help="The video's first frame.")
@click.option("--end-frame", type=count, help="The first frame to leave out of the video.")
@click.option("--lossless", is_flag=True, help="Exact RGB video, which few players open.")
@with_client
def export(client: Client, name: str, file: Path, **video: Any) -> None:
    """Write a world's video to FILE.mp4, or the whole world, for `import`, to FILE.world."""
    if file.suffix.lower() == ".mp4":
        with progress(unit="frame") as show:
            client.export_video(name, file, on_progress=show, **video)
    elif file.suffix.lower() != ".world":
        raise click.UsageError("FILE must end in .mp4 for video, or in .world for the whole world")
    elif any(map(on_command_line, video)):
        raise click.UsageError("--start-frame, --end-frame and --lossless are for an .mp4 file")
    else:
        client.export_session(name, file)
    click.echo(file)


@sessions.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@with_client
def import_(client: Client, file: Path) -> None:
    """Store an exported world, and print its new name."""
    click.echo(client.import_session(file).name)


@sessions.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@with_client
def delete(client: Client, names: tuple[str, ...]) -> None:
    """Delete worlds for good. Their forks live on."""
    for name in names:
        client.delete_session(name)
        click.echo(f"{name} is deleted")


@sessions.command()
@name_argument
@click.option("--role", type=click.Choice(["player", "spectator"]), required=True, help="What the holder may do.")
@click.option("--seconds", type=float, help="How long it lasts. 15 minutes by default.")
@click.option(
    "--scope", "scopes", multiple=True, type=click.Choice(list(SCOPES)), help="What a player may send. All by default."
)
@with_client
def token(client: Client, name: str, role: Any, seconds: float | None, scopes: tuple[Any, ...]) -> None:
    """Print a token that stands in for your key, for one world."""
    click.echo(client.create_token(name, role, seconds=seconds, scopes=scopes or None).token)


@sessions.command()
@click.option("--session", metavar="NAME", help="Only this world's records. It may have been deleted.")
@label_option("Only the records that have this label.")
@click.option("--tenant", default="", help="For operators, who otherwise get every tenant's.")
@click.option("--start-time", type=time, metavar="TIME", help="Such as 2030-01-31 or 2030-01-31T12:00:00, in UTC.")
@click.option("--end-time", type=time, metavar="TIME", help="Only records that start before this.")
@json_flag
@with_client
def usage(client: Client, start_time: datetime | None, end_time: datetime | None, as_json: bool, **choice: Any) -> None:
    """List seconds of video generated, for billing."""
    start, end = (when and when.replace(tzinfo=when.tzinfo or UTC) for when in (start_time, end_time))
    records = list(client.list_usage(start_time=start, end_time=end, **choice))
    print_list(records, as_json, ("TENANT", "SESSION", "START", "SECONDS", "LABELS"), _usage_row)


def _usage_row(record: UsageRecord) -> tuple[object, ...]:
    return record.tenant, record.session, record.start_time, f"{record.generated_seconds:.2f}", record.labels
