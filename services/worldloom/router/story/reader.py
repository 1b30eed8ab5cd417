"""From a story input's message to the change that it asks for. The player's and the backend's both come this way."""

import dataclasses

from worldloom import v1
from worldloom.contract.tasks import Caption, DescribeImage
from worldloom.inputs.shots import check_reference_names, pack_shot
from worldloom.inputs.stills import shrunk
from worldloom.journal.types import World
from worldloom.router import limits
from worldloom.router.budgets import Budgets
from worldloom.router.moderation.moderation import Moderation, Sender
from worldloom.router.story.changes import Change, ChangeMaker, Standing
from worldloom.router.story.tasks import TaskClient
from worldloom.v1.descriptions import description_from
from worldloom.world.description import MAX_NAME, MAX_TEXT, WorldDescription, read_description
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.story import MAX_SECONDS, PASSING_SECONDS, Approach, Event, StoredEntry, Turn, words

LOOK_SIDE = 512  # pixels that the vision model is given


class StoryReader:
    """Does an input's slow work, such as moderation. What is left is quick, and can be done again at any moment."""

    def __init__(
        self, world: World, sender: Sender, tasks: TaskClient, budgets: Budgets, moderation: Moderation
    ) -> None:
        self._start, self._sender = world.start, sender
        self._tasks, self._budgets, self._moderation = tasks, budgets, moderation

    async def words(self, message: v1.StoryInput, sequence: int = 0) -> ChangeMaker:
        """Read an input that has no file."""
        match message.WhichOneof("kind"):
            case "description":
                return await self._description(message.description)
            case "event":
                return await self._event(message.event)
            case "end_event":
                return lambda standing: _ending(message.end_event, standing)
            case "approach":
                return await self._approach(message.approach, sequence)
        raise InputError("the story input has no kind that this server knows")

    async def picture(
        self, reference: v1.Reference, known: WorldDescription, sequence: int = 0
    ) -> tuple[ChangeMaker, str]:
        """Read a reference or a cut. Also give what the vision model saw, if it was asked."""
        subject, text = reference.subject, ""
        if reference.cut:
            return await self._cut(reference), ""
        if reference.references:
            raise InputError("the model reads its references only when a shot starts, so send them with a cut")
        name = known.subject(subject).name if subject else ""
        if reference.image:
            self._tasks.require("vision")
            image = await self._shrunk(reference.image, LOOK_SIDE, LOOK_SIDE, "within")
            await self._moderation.check(self._sender, "picture", shot=image)
            text = (await self._tasks.run(DescribeImage(image, bool(subject)), Caption, sequence)).text[:MAX_TEXT]
            await self._moderation.check(self._sender, "picture", text)  # A picture of words may come out as words.
        entry = StoredEntry("reference", self._sender.author, text, name)
        return lambda standing: Change((), standing.description.with_reference(subject, text), entry=entry), text

    async def _description(self, message: v1.WorldDescription) -> ChangeMaker:
        edited, entry = read_description(description_from(message)), StoredEntry("description", self._sender.author)
        await self._moderation.check(self._sender, "description", message)
        return lambda standing: Change((), edited.keeping_references(standing.description), entry=entry)

    async def _event(self, message: v1.Event) -> ChangeMaker:
        if message.lasting and message.HasField("duration"):
            raise InputError("a lasting event has no duration; end it by its id")
        limits.within("the length of an event's id", len(message.id), 0, MAX_NAME)
        event = Event(
            text=words("the event", message.text),
            start=limits.within("an event's start", limits.as_seconds(message.start), 0, MAX_SECONDS),
            duration=limits.seconds("duration", message.duration) if message.HasField("duration") else PASSING_SECONDS,
            lasting=message.lasting,
            id=message.id,
        )
        await self._moderation.check(self._sender, "event", [f"{message.subject[:MAX_NAME]} {event.text}", event.id])

        def make(standing: Standing) -> Change:
            subject = standing.description.subject(message.subject).name if message.subject else ""
            return Change([Turn(event=dataclasses.replace(event, subject=subject))])

        return make

    async def _approach(self, message: v1.Approach, sequence: int) -> ChangeMaker:
        deed = message.HasField("deed")
        text = words("the deed", message.deed) if deed else words("the line", message.line)
        await self._moderation.check(self._sender, "deed" if deed else "line", text)

        def make(standing: Standing) -> Change:
            name = standing.description.character(message.subject).name
            self._tasks.require("director")
            return Change([approach_turn(name, text, deed, sequence)])

        return make

    async def _cut(self, reference: v1.Reference) -> ChangeMaker:
        settings, tenant = self._start.settings, self._sender.tenant
        if reference.subject:
            raise InputError("a cut starts a shot of the whole scene, so it takes no subject")
        if reference.references:
            check_reference_names(reference.references, self._tasks.model().references)
        image = await self._shrunk(reference.image, settings.width, settings.height, self._start.fit)
        shot = pack_shot(image, await self._budgets.convert_references(tenant, reference.references, settings))
        await self._moderation.check(self._sender, "picture", shot=shot)
        return lambda standing: Change([Turn(cut=shot)], dataclasses.replace(standing.description, reference=""))

    async def _shrunk(self, image: bytes, width: int, height: int, fit: str) -> bytes:
        tenant = self._sender.tenant
        return await self._budgets.convert_picture(tenant, image, lambda file: shrunk(file, width, height, fit))


def approach_turn(name: str, text: str, deed: bool, sequence: int) -> Turn:
    """A deed, whether typed or spoken, is also shown as a passing event."""
    return Turn(
        approach=Approach(name, text, deed, sequence=sequence), event=Event(text, "The player") if deed else None
    )


def _ending(name: str, standing: Standing) -> Change:
    if all(event.id != name for event in standing.upcoming.events):
        raise InputError(f"no event with the id {quoted(name)} is active or still to come")
    return Change([Turn(ended=name)])
