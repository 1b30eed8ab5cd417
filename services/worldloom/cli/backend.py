"""The `worldloom sessions` commands that do what a game's backend does: steer, watch, update, eject and erase."""

from pathlib import Path
from typing import Any

import click

from worldloom.cli.connecting import with_client
from worldloom.cli.output import json_flag, print_json, print_list
from worldloom.client import Client, StoryEntry
from worldloom.media.files import whole_file

backend = click.Group()
name_argument = click.argument("name")
request_id_option = click.option("--request-id", metavar="ID", help="A repeat with the same id does nothing more.")
tenant_option = click.option("--tenant", default="", help="For operators: another tenant than their own.")


def label_option(text: str, **details: Any) -> Any:
    return click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", callback=_labels, help=text, **details)


def _labels(context: object, parameter: object, pairs: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not written as KEY=VALUE")
        if key in labels:
            raise click.BadParameter(f"{key!r} is given twice, and a world has one value for each key")
        labels[key] = value
    return labels


@backend.command()
@name_argument
@click.argument("text")
@click.option("--subject", default="", help="Who it happens to. The scene by default.")
@click.option("--start", type=float, help="Seconds from the world's start. The next chunk by default.")
@click.option("--seconds", type=float, help="How long it takes. 4 by default.")
@click.option("--lasting", is_flag=True, help="It stays until it is ended.")
@click.option("--id", help="To end it by. The server chooses one by default.")
@request_id_option
@with_client
def event(client: Client, name: str, text: str, **details: Any) -> None:
    """Make something happen in a world, and print the event's id."""
    click.echo(client.send_event(name, text, **details))


@backend.command("end-event")
@name_argument
@click.argument("id")
@request_id_option
@with_client
def end_event(client: Client, name: str, id: str, request_id: str | None) -> None:
    """End an event."""
    client.end_event(name, id, request_id=request_id)


@backend.command()
@name_argument
@click.argument("text")
@request_id_option
@with_client
def prompt(client: Client, name: str, text: str, request_id: str | None) -> None:
    """Replace a world's prompt."""
    client.set_prompt(name, text, request_id=request_id)


@backend.command()
@name_argument
@click.argument("file", type=click.Path(path_type=Path))
@request_id_option
@with_client
def describe(client: Client, name: str, file: Path, request_id: str | None) -> None:
    """Replace a world's description with that of a YAML or JSON file."""
    client.describe(name, file, request_id=request_id)


@backend.command()
@name_argument
@click.argument("subject")
@click.argument("line")
@request_id_option
@with_client
def say(client: Client, name: str, subject: str, line: str, request_id: str | None) -> None:
    """Speak to a character, and print the turn that its answer will name."""
    click.echo(client.say(name, subject, line, request_id=request_id))


@backend.command()
@name_argument
@click.argument("subject")
@click.argument("deed")
@request_id_option
@with_client
def act(client: Client, name: str, subject: str, deed: str, request_id: str | None) -> None:
    """Do something near a character, and print the turn. DEED continues "The player"."""
    click.echo(client.act(name, subject, deed, request_id=request_id))


@backend.command()
@name_argument
@click.argument("image", type=click.Path(path_type=Path))
@click.option("--subject", default="", help="Who it shows. The scene by default.")
@request_id_option
@with_client
def reference(client: Client, name: str, image: Path, subject: str, request_id: str | None) -> None:
    """Add what the vision model sees in a picture to the description, and print it."""
    click.echo(client.send_reference(name, image, subject, request_id=request_id))


@backend.command()
@name_argument
@click.argument("image", type=click.Path(path_type=Path))
@request_id_option
@with_client
def cut(client: Client, name: str, image: Path, request_id: str | None) -> None:
    """Start a new shot from a picture."""
    client.cut(name, image, request_id=request_id)


@backend.command()
@name_argument
@json_flag
@with_client
def story(client: Client, name: str, as_json: bool) -> None:
    """List what has happened and been said in a world."""
    print_list(list(client.list_story(name)), as_json, ("CHUNK", "KIND", "AUTHOR", "SUBJECT", "TEXT"), _story_row)


def _story_row(entry: StoryEntry) -> tuple[object, ...]:
    return entry.chunk, entry.kind, entry.author, entry.subject, entry.text or entry.event_id


@backend.command()
@click.argument("name", required=False)
@label_option("Only the worlds that have this label.")
@click.option("--cursor", help="Go on after this event. 0 is the oldest that is kept. By default, from the present.")
@tenant_option
@with_client
def watch(client: Client, name: str | None, **choice: Any) -> None:
    """Print the events of one world or of all, one JSON object a line, until Ctrl-C."""
    with client.watch_events(name, **choice) as events:
        for each in events:
            print_json(each, indent=None)


@backend.command()
@name_argument
@click.option("--title", help='A new title. "" removes it.')
@label_option("The labels given replace all earlier ones.")
@click.option("--clear-labels", is_flag=True, help="Remove all labels.")
@click.option("--max-seconds", type=float, help="A new cap on its length. inf removes the cap.")
@request_id_option
@with_client
def update(client: Client, name: str, labels: dict[str, str], clear_labels: bool, **changes: Any) -> None:
    """Change a world's title, labels or cap."""
    if labels and clear_labels:
        raise click.UsageError("--label already replaces all earlier labels, so leave --clear-labels out")
    session = client.update_session(name, labels=labels if labels or clear_labels else None, **changes)
    click.echo(f"{session.name} is updated")


@backend.command()
@name_argument
@request_id_option
@with_client
def eject(client: Client, name: str, request_id: str | None) -> None:
    """End the player's stream, and void the player tokens that have been issued so far."""
    click.echo(f"the player of {client.eject(name, request_id=request_id).name} is ejected")


@backend.command()
@name_argument
@click.argument("file", metavar="FILE.jpg", type=click.Path(path_type=Path))
@click.option("--frame", type=click.IntRange(0), help="The latest by default.")
@click.option("--start-image", is_flag=True, help="The picture that the world started from.")
@click.option("--max-side", type=int, help="Scale it down to fit a square of this side.")
@with_client
def thumbnail(client: Client, name: str, file: Path, **choice: Any) -> None:
    """Write one of a world's frames as a JPEG file."""
    if file.suffix.lower() not in (".jpg", ".jpeg"):
        raise click.UsageError("a thumbnail is a JPEG, so FILE must end in .jpg")
    with whole_file(file) as partial:
        partial.write_bytes(client.get_thumbnail(name, **choice))
    click.echo(file)


@backend.command()
@label_option("Erase the worlds that have all of these labels.", required=True)
@tenant_option
@request_id_option
@click.confirmation_option(prompt="Delete every world with these labels for good?", help="Do not ask.")
@with_client
def erase(client: Client, **choice: Any) -> None:
    """Delete a user's worlds for good, and take the labels off their usage records and events."""
    erased = client.erase(**choice)
    click.echo(f"{erased.session_count} worlds are deleted, and {erased.usage_record_count} usage records unlabelled")
