"""What a greedy tenant, or a stranger, may do to a router. Each load is one round, and checks how it was answered.

`python -m tests.load.neighbours NAME ADDRESS KEY DATA` repeats one until it is stopped.
"""

import asyncio
import contextlib
import functools
import io
import os
import sys
from collections import Counter

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from PIL import Image

from tests.end_to_end.servers import IMAGE
from tests.journal.samples import lengthen
from tests.router.harness import Api, details
from worldloom import v1
from worldloom.journal.archive_format import MAX_ITEM_BYTES, SIGNATURE, VERSION, ArchiveWriter, End, Head
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions

MIB = 2**20
HOUR = 3600  # chunks
LOADS = {}


def load(prepare):
    """`prepare` takes a Neighbour, and gives the function that makes one round."""
    LOADS[prepare.__name__] = prepare
    return prepare


@functools.cache
def png(width, height, noisy=False):
    image = Image.frombytes("RGB", (width, height), os.urandom(3 * width * height)) if noisy else None
    (image or Image.new("RGB" if width > 1 else "L", (width, height), 90)).save(
        file := io.BytesIO(), "PNG", compress_level=0 if noisy else 1
    )
    return file.getvalue()


def png_of_63_mib():
    return png(4690, 4690, noisy=True)


async def outcomes(*calls):
    """How many ended with each reason, or with "ok"."""

    async def outcome(call):
        try:
            await call
        except grpc.aio.AioRpcError as error:
            return details(error)[0].reason
        return "ok"

    return Counter(await asyncio.gather(*map(outcome, calls)))


async def admitted(attempt):
    """Loads that run together have more transfers than a tenant's share, so one is refused and tried again."""
    while (ended := await outcomes(attempt())) == {"FLEET_FULL": 1}:
        await asyncio.sleep(0.5)
    return next(iter(ended))


async def drained(call):
    async for _ in call:
        pass


class Neighbour:
    def __init__(self, address, key, data):
        self._address, self._key, self._data = address, key, data
        self._channels = []
        self.api = self.connect()

    def connect(self):
        """On a connection of its own."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        self._channels.append(grpc.aio.insecure_channel(self._address, options))
        return Api(self._address, self._channels[-1], None, self._key)

    async def close(self):
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def world(self, chunks):
        name = await self.api.create(image=IMAGE.read_bytes())
        await self.api.run(name, range(chunks), yaw=0)
        return name

    @contextlib.asynccontextmanager
    async def journal(self):
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((journal := await Journal.open(JournalOptions(self._data))).close)
            yield journal

    def importing(self, pieces):
        requests = (v1.ImportSessionRequest(data=piece) for piece in pieces)
        return self.api.sessions.ImportSession(requests, metadata=self.api.metadata)

    async def world_with_stored_image(self, image):
        """As release 0.1.0 stored it."""
        async with self.journal() as journal:
            like = await journal.worlds.get((await self.world(0)).removeprefix("sessions/"))
        writer = ArchiveWriter()
        file = writer.write(Head(like.start, like.inputs, {}, 0, image)) + writer.write(End())
        return (await self.importing(file[start : start + MIB] for start in range(0, len(file), MIB))).name

    async def create_and_play(self, image):
        name = await self.api.create(image=image)
        await self.api.run(name, [0], yaw=0)
        await self.api.call("DeleteSession", name=name)


@load
async def strangers(neighbour):
    large = "x" * (64 * MIB)
    check = health_pb2.HealthCheckRequest(service=large)
    reflect = reflection_pb2.ServerReflectionRequest(file_by_filename=large)

    async def round_():
        channel = neighbour.connect().channel
        health, reflection = health_pb2_grpc.HealthStub(channel), reflection_pb2_grpc.ServerReflectionStub(channel)
        calls = [health.Watch(check) for _ in range(12)] + [health.Check(check) for _ in range(2)]
        calls += [reflection.ServerReflectionInfo(iter([reflect])) for _ in range(2)]
        await asyncio.sleep(2)
        for call in calls:
            call.cancel()

    return round_


@load
async def large_creates(neighbour):
    image = png_of_63_mib()

    async def create():
        name = await neighbour.api.create(image=image, request_id=os.urandom(8).hex())
        await neighbour.api.call("DeleteSession", name=name)

    async def round_():
        ended = await outcomes(*(create() for _ in range(16)))
        assert ended["ok"] and set(ended) <= {"ok", "FLEET_FULL"}, ended

    return round_


@load
async def damaged_creates(neighbour):
    image = png_of_63_mib()[:-100_000]

    async def round_():
        ended = await outcomes(*(neighbour.api.create(image=image) for _ in range(16)))
        assert ended["INVALID_ARGUMENT"] and set(ended) <= {"INVALID_ARGUMENT", "FLEET_FULL"}, ended

    return round_


@load
async def slow_exports(neighbour):
    name = await neighbour.world_with_stored_image(png_of_63_mib())

    async def round_():
        calls = []

        def first_piece():
            calls.append(neighbour.connect().call("ExportSession", name=name))
            return calls[-1].read()

        ended = await asyncio.gather(*(admitted(first_piece) for _ in range(12)))
        assert ended == ["ok"] * 12, ended
        await asyncio.sleep(1)
        for call in calls:
            call.cancel()

    return round_


@load
async def damaged_imports(neighbour):
    pieces = [SIGNATURE + VERSION.to_bytes(4) + MAX_ITEM_BYTES.to_bytes(4)] + [b"\1" * MIB] * (MAX_ITEM_BYTES // MIB)

    async def round_():
        ended = await asyncio.gather(*(admitted(lambda: neighbour.importing(pieces)) for _ in range(6)))
        assert ended == ["INVALID_ARGUMENT"] * 6, ended

    return round_


@load
async def resets_of_a_long_world(neighbour):
    name = await neighbour.world(1)
    async with neighbour.journal() as journal:
        lengthen(journal, name.removeprefix("sessions/"), HOUR)

    async def round_():
        fork = await neighbour.api.call("ForkSession", name=name)
        await neighbour.api.call("RewindSession", name=fork.name, chunk_count=1)
        await neighbour.api.call("DeleteSession", name=fork.name)

    return round_


@load
async def spectators_who_catch_up(neighbour):
    name = await neighbour.world(4)

    async def round_():
        streams = [neighbour.api.watch(name, from_frame=13) for _ in range(30)]
        assert await outcomes(*(stream.until_chunk(3) for stream in streams)) == {"ok": 30}
        for stream in streams:
            stream.call.cancel()

    return round_


@load
async def replays_of_one_token(neighbour):
    name = await neighbour.world(10)
    token = (await neighbour.api.call("CreateSessionToken", name=name, role=v1.ROLE_SPECTATOR)).token

    async def round_():
        streams = [neighbour.api.using(token).watch(name, from_frame=17 * n + 1) for n in range(8)]
        assert await outcomes(*(stream.until_chunk(9) for stream in streams)) == {"ok": 8}
        for stream in streams:
            stream.call.cancel()

    return round_


@load
async def a_full_queue(neighbour):
    names = [await neighbour.world(0) for _ in range(80)]

    async def round_():
        streams = [neighbour.api.play(name) for name in names]
        settled = (v1.SESSION_STATE_PLAYING, v1.SESSION_STATE_QUEUED)
        ended = await outcomes(*(stream.until("state", lambda change: change.state in settled) for stream in streams))
        assert set(ended) == {"ok", "FLEET_FULL"}, ended
        await asyncio.sleep(5)
        for stream in streams:
            stream.call.cancel()

    return round_


@load
async def huge_pictures(neighbour):
    huge, thin = png(8366, 8366), png(1, 70_000_000)

    async def round_():
        assert await outcomes(*map(neighbour.create_and_play, (huge, thin))) == {"ok": 1, "INVALID_ARGUMENT": 1}

    return round_


@load
async def a_huge_stored_picture(neighbour):
    name = await neighbour.world_with_stored_image(png(8366, 8366))

    async def round_():
        await neighbour.api.run(name, [0], yaw=0)
        await neighbour.api.call("RewindSession", name=name, chunk_count=0)

    return round_


@load
async def many_exports(neighbour):
    name = await neighbour.world(30)

    async def round_():
        assert await outcomes(*(drained(neighbour.api.call("ExportSession", name=name)) for _ in range(32))) == {
            "ok": 32
        }

    return round_


async def repeat(name, *where):
    round_ = await LOADS[name](Neighbour(*where))
    while True:
        await round_()
        print("round", flush=True)


if __name__ == "__main__":
    os.nice(19)  # A real neighbour has a machine of its own.
    asyncio.run(repeat(*sys.argv[1:]))
