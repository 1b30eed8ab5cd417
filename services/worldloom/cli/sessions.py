"""`worldloom sessions`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from worldloom.cli.connecting import connected, server_options
from worldloom.cli.options import delivery_options
from worldloom.cli.output import json_flag, print_json, print_table
from worldloom.client import Session
from worldloom.client.aio import DEFAULT_SERVER

server = server_options(default=DEFAULT_SERVER)
name_argument = click.argument("name")
count = click.IntRange(0, 2**31)
time = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"])


@click.group()
def sessions() -> None:
    """Look at and manage the worlds on a server."""


@sessions.command("list")
@json_flag
@server
def list_(as_json: bool, **flags: Any) -> None:
    """List your worlds."""
    with connected(flags) as client:
        found = list(client.list_sessions())
    if as_json:
        print_json(found)
    else:
        print_table(("NAME", "STATE", "MODE", "CHUNKS", "BYTES", "UPDATED", "LABELS", "PROMPT"), map(_row, found))


def _row(session: Session) -> tuple[object, ...]:
    prompt = session.prompt if isinstance(session.prompt, str) else session.prompt.scene or ""
    prompt = prompt or session.description.environment
    counts = session.chunk_count, session.size_bytes
    short = prompt if len(prompt) <= 40 else f"{prompt[:37]}..."
    return session.name, session.state, session.mode, *counts, session.update_time, session.labels, short


@sessions.command()
@name_argument
@json_flag
@server
def show(name: str, as_json: bool, **flags: Any) -> None:
    """Show one world."""
    with connected(flags) as client:
        session = client.get_session(name)
    if as_json:
        print_json(session)
    else:
        print_table(None, vars(session).items())


@sessions.command()
@name_argument
@click.option("--chunk", type=count, help="The last by default.")
@server
def state(name: str, chunk: int | None, **flags: Any) -> None:
    """Print a world's pose, subjects, events, facts and exact prompt at one chunk, as JSON."""
    with connected(flags) as client:
        print_json(client.get_world_state(name, chunk))


@sessions.command()
@name_argument
@server
def pause(name: str, **flags: Any) -> None:
    """Stop a world after the chunk in progress."""
    with connected(flags) as client:
        session = client.pause_session(name)
    click.echo(f"{session.name} is {session.state}")


@sessions.command()
@name_argument
@server
def resume(name: str, **flags: Any) -> None:
    """Let a paused world go on."""
    with connected(flags) as client:
        session = client.resume_session(name)
    click.echo(f"{session.name} is {session.state}")


@sessions.command()
@name_argument
@click.option("--chunk-count", type=count, help="Chunks to take from the start. All by default.")
@click.option("--mode", type=click.Choice(["real_time", "stepped"]), help="The parent's by default.")
@click.option("--seed", type=int, help="For what is still to come. The parent's by default.")
@delivery_options
@server
def fork(name: str, chunk_count: int | None, mode: Any, seed: int | None, **flags: Any) -> None:
    """Start a new world from this one's past, and print its name."""
    with connected(flags) as client:
        changes = {"mode": mode, "seed": seed, "sound": flags["sound"], "delivery": flags["deliver"]}
        click.echo(client.fork_session(name, chunk_count, **changes).name)


@sessions.command()
@name_argument
@click.option("--chunk-count", type=count, required=True, help="Chunks to keep.")
@server
def rewind(name: str, chunk_count: int, **flags: Any) -> None:
    """Delete a world's later chunks. To keep them, fork instead."""
    with connected(flags) as client:
        session = client.rewind_session(name, chunk_count)
    click.echo(f"{session.name} has {session.chunk_count} chunks")


@sessions.command()
@name_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--start-frame", type=count, help="The video's first frame.")
@click.option("--end-frame", type=count, help="The first frame to leave out of the video.")
@click.option("--lossless", is_flag=True, help="Exact RGB video, which few players open.")
@server
def export(name: str, file: Path, start_frame: int | None, end_frame: int | None, lossless: bool, **flags: Any) -> None:
    """Write a world's video to FILE.mp4, or the whole world, for `import`, to FILE.world."""
    if file.suffix.lower() not in (".mp4", ".world"):
        raise click.UsageError("FILE must end in .mp4 for video, or in .world for the whole world")
    if file.suffix.lower() == ".world" and (lossless or (start_frame, end_frame) != (None, None)):
        raise click.UsageError("--start-frame, --end-frame and --lossless are for an .mp4 file")
    with connected(flags) as client:
        if file.suffix.lower() == ".world":
            client.export_session(name, file)
        else:
            with tqdm(unit="frame", disable=None, leave=False) as bar:

                def show_progress(done: int, total: int) -> None:
                    bar.total = total
                    bar.update(done - bar.n)

                frames: dict[str, Any] = {"start_frame": start_frame or 0, "end_frame": end_frame}
                client.export_video(name, file, lossless=lossless, on_progress=show_progress, **frames)
    click.echo(file)


@sessions.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@server
def import_(file: Path, **flags: Any) -> None:
    """Store an exported world, and print its new name."""
    with connected(flags) as client:
        click.echo(client.import_session(file).name)


@sessions.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@server
def delete(names: tuple[str, ...], **flags: Any) -> None:
    """Delete worlds for good. Their forks live on."""
    with connected(flags) as client:
        for name in names:
            client.delete_session(name)
            click.echo(f"{name} is deleted")


@sessions.command()
@name_argument
@click.option("--role", type=click.Choice(["player", "spectator"]), required=True, help="What the holder may do.")
@click.option("--seconds", type=float, help="How long it lasts. 15 minutes by default.")
@server
def token(name: str, role: Any, seconds: float | None, **flags: Any) -> None:
    """Print a token that stands in for your key, for one world."""
    with connected(flags) as client:
        click.echo(client.create_token(name, role, seconds=seconds).token)


@sessions.command()
@click.option("--tenant", default="", help="For operators, who otherwise get every tenant's.")
@click.option("--start-time", type=time, metavar="TIME", help="Such as 2030-01-31 or 2030-01-31T12:00:00, in UTC.")
@click.option("--end-time", type=time, metavar="TIME", help="Only records that start before this.")
@json_flag
@server
def usage(tenant: str, start_time: datetime | None, end_time: datetime | None, as_json: bool, **flags: Any) -> None:
    """List seconds of video generated, for billing."""
    start, end = (when and when.replace(tzinfo=when.tzinfo or UTC) for when in (start_time, end_time))
    with connected(flags) as client:
        records = list(client.list_usage(tenant=tenant, start_time=start, end_time=end))
    if as_json:
        print_json(records)
    else:
        rows = ((r.tenant, r.session, r.start_time, f"{r.generated_seconds:.2f}", r.labels) for r in records)
        print_table(("TENANT", "SESSION", "START", "SECONDS", "LABELS"), rows)
