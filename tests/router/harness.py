"""Routers in this process, on fake workers and a real journal, driven at the level of the wire."""

import asyncio
import contextlib
import inspect
import io

import grpc
import pytest
from google.protobuf.field_mask_pb2 import FieldMask
from google.rpc import error_details_pb2, status_pb2
from PIL import Image

from tests.router.fakes import DEFAULTS, Decoder, Denoiser, Encoder
from worldloom import v1
from worldloom.access.access import Access
from worldloom.access.options import AccessOptions
from worldloom.contract.worker import Workers
from worldloom.router.api.server import serving
from worldloom.router.options import ListenOptions, RouterOptions

TIMEOUT = 60
first_frame = DEFAULTS.first_frame


def picture():
    file = io.BytesIO()
    Image.linear_gradient("L").save(file, "PNG")
    return file.getvalue()


def step(chunk, yaw=None):
    """By default, a walk that turns unevenly and changes its prompt now and then."""
    action = v1.Action(yaw=(chunk * 7) % 23 if yaw is None else yaw, forward=1)
    prompt = v1.Prompt(text=f"scene {chunk}") if chunk % 5 == 2 else None
    return v1.Step(chunk=chunk, actions=[action] * DEFAULTS.chunk_length, prompt=prompt)


async def eventually(condition):
    async with asyncio.timeout(TIMEOUT):
        while not (await result if inspect.isawaitable(result := condition()) else result):
            await asyncio.sleep(0.01)


def details(error):
    """ErrorInfo and RetryInfo."""
    status = status_pb2.Status.FromString(error.trailing_metadata()["grpc-status-details-bin"])
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for detail in status.details:
        assert detail.Unpack(info) or detail.Unpack(retry)
    return info, retry


@contextlib.contextmanager
def refused(reason, words=""):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        yield caught
    assert details(caught.value)[0].reason == reason, caught.value.details()
    assert words in caught.value.details()


class Stream:
    def __init__(self, api, name, **attach):
        self._requests = asyncio.Queue()
        self._sequence = 0
        self.received = []
        self.call = api.sessions.Play(self._send_all(), metadata=api.metadata)
        self.call.add_done_callback(lambda _: self._requests.put_nowait(None))
        self._requests.put_nowait(v1.PlayRequest(attach=v1.Attach(name=name, **attach)))

    async def _send_all(self):
        while request := await self._requests.get():
            yield request

    def send(self, **input):
        self._sequence += 1
        self._requests.put_nowait(v1.PlayRequest(sequence=self._sequence, **input))
        return self._sequence

    def send_steps(self, chunks, yaw=None):
        for chunk in chunks:
            self.send(step=step(chunk, yaw))
        return self

    def of(self, kind):
        return [getattr(message, kind) for message in self.received if message.HasField(kind)]

    @property
    def frames(self):
        return [(packet.frame, packet.data) for packet in self.of("video")]

    @property
    def states(self):
        return [change.state for change in self.of("state")]

    async def until(self, kind, condition=lambda _: True):
        """Read up to the next message of this kind that meets the condition."""
        async with asyncio.timeout(TIMEOUT):
            while (message := await self.call.read()) is not grpc.aio.EOF:
                self.received.append(message)
                if message.WhichOneof("output") == kind and condition(getattr(message, kind)):
                    return getattr(message, kind)
        assert kind is None, f"the stream ended while waiting for {kind}"
        return None

    async def until_state(self, state):
        return await self.until("state", lambda change: change.state == state)

    async def until_chunk(self, chunk):
        return await self.until("video", lambda packet: packet.frame >= first_frame(chunk + 1) - 1)

    async def finish(self):
        """Close this side, and read to the end."""
        self._requests.put_nowait(None)
        await self.until(None)
        return self


def brief(event):
    """An event as a few words."""
    kind = event.WhichOneof("kind")
    match kind:
        case "present" | "created" | "state":
            return f"{kind} {v1.SessionState.Name(getattr(event, kind).state).removeprefix('SESSION_STATE_').lower()}"
        case "story":
            entry = v1.StoryEntryKind.Name(event.story.kind).removeprefix("STORY_ENTRY_KIND_").lower()
            return f"{entry} {event.story.text}".strip()
        case "player_left" | "deleted":
            return f"{kind} {getattr(event, kind).reason}"
        case "moderation":
            return f"{'flagged' if event.moderation.flagged else 'unjudged'} {event.moderation.content}"
    return kind


class Watch:
    def __init__(self, api, **fields):
        self.call, self.events, self.cursor, self._seen = api.call("WatchEvents", **fields), [], "", 0

    async def begun(self):
        while not self.cursor:
            await self._read()
        return self

    async def until(self, last):
        """The events from the last call's end up to the one with these words, in brief."""
        async with asyncio.timeout(TIMEOUT):
            while last not in (briefs := [brief(event) for event in self.events[self._seen :]]):
                await self._read()
        self._seen += (count := briefs.index(last) + 1)
        return briefs[:count]

    async def _read(self):
        response = await self.call.read()
        self.events += response.events
        self.cursor = response.cursor


class Api:
    def __init__(self, address, channel, stop, key=None):
        self.address, self.channel, self.stop = address, channel, stop
        self.sessions, self.workers = v1.SessionServiceStub(channel), v1.WorkerServiceStub(channel)
        self.metadata = (("authorization", f"Bearer {key}"),) if key else ()

    def using(self, key):
        return Api(self.address, self.channel, self.stop, key)

    def call(self, method, **fields):
        stub = self.sessions if hasattr(self.sessions, method) else self.workers
        return getattr(stub, method)(getattr(v1, f"{method}Request")(**fields), metadata=self.metadata)

    async def create(self, mode=v1.MODE_STEPPED, request_id="", **fields):
        session = v1.Session(**{"image": picture(), "prompt": v1.Prompt(text="a lake"), "mode": mode} | fields)
        return (await self.call("CreateSession", session=session, request_id=request_id)).name

    def get(self, name):
        return self.call("GetSession", name=name)

    def play(self, name, **attach):
        return Stream(self, name, **attach)

    def watch(self, name, **attach):
        return Stream(self, name, role=v1.ROLE_SPECTATOR, **attach)

    def events(self, **fields):
        return Watch(self, **fields).begun()

    def steer(self, name, request_id="", prompt=None, **kind):
        story = v1.StoryInput(**kind) if kind else None
        return self.call("SteerSession", name=name, request_id=request_id, prompt=prompt, story=story)

    def update(self, name, request_id="", **fields):
        session, mask = v1.Session(name=name, **fields), FieldMask(paths=fields)
        return self.call("UpdateSession", session=session, update_mask=mask, request_id=request_id)

    async def token(self, name, *scopes, role=v1.ROLE_PLAYER):
        scopes = [f"TOKEN_SCOPE_{scope.upper()}" for scope in scopes]
        return self.using((await self.call("CreateSessionToken", name=name, role=role, scopes=scopes)).token)

    async def run(self, name, chunks, yaw=None):
        return (await self.play(name).send_steps(chunks, yaw).finish()).frames

    async def undisturbed(self, chunks):
        return await self.run(await self.create(), range(chunks))

    async def holders(self, name):
        return [worker.name for worker in (await self.call("ListWorkers")).workers if name in worker.sessions]


class Site:
    """Two workers of each stage and one journal, for any number of routers."""

    def __init__(self, journal, stack):
        self.journal = journal
        self._stack = stack
        self.encoders = tuple(Encoder(f"encoder-{n}") for n in range(2))
        self.denoisers = tuple(Denoiser(f"denoiser-{n}") for n in range(2))
        self.decoders = tuple(Decoder(f"decoder-{n}") for n in range(2))

    @property
    def states_held(self):
        return sum(len(worker.states) for worker in (*self.denoisers, *self.decoders))

    async def router(self, spares=True, keys_file=None, directory=None, admin=None, **options):
        count = 0 if directory else 2 if spares else 1
        workers = Workers(self.encoders[:count], self.denoisers[:count], self.decoders[:count])
        access = Access.from_options(AccessOptions(keys_file, None))
        options = RouterOptions(**{"stage_timeout": TIMEOUT, "slots": 8} | options)
        server = await self._stack.enter_async_context(contextlib.AsyncExitStack())
        address = await server.enter_async_context(
            serving(ListenOptions(port=0), options, self.journal, access, workers, directory, admin)
        )
        # gRPC can otherwise grow its window until a reader's pause never reaches the router.
        fixed_window = [("grpc.http2.bdp_probe", 0)]
        channel = await self._stack.enter_async_context(grpc.aio.insecure_channel(address, fixed_window))
        return Api(address, channel, server.aclose)
