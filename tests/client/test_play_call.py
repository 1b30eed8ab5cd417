"""Writes that race with the end of a stream."""

import asyncio
import contextlib
import random

import grpc

from worldloom import v1
from worldloom.client.play_call import open_play


class EndsAtOnce(v1.SessionServiceServicer):
    async def Play(self, requests, context):
        script = dict(context.invocation_metadata())
        for frame in range(int(script["frames"])):
            yield v1.PlayResponse(video=v1.VideoPacket(frame=frame))
        if script["code"] != "OK":
            await context.abort(grpc.StatusCode[script["code"]], "as scripted")


async def flood(call):
    with contextlib.suppress(asyncio.InvalidStateError):
        while True:
            await call.write(v1.PlayRequest(sequence=1))


async def play(stub, frames, code, pause):
    call, got = open_play(stub, (("frames", str(frames)), ("code", code))), []
    writer = asyncio.create_task(flood(call))
    try:
        while (reply := await call.read()) is not grpc.aio.EOF:
            got.append(reply.video.frame)
            await asyncio.sleep(pause)
        ended = "OK"
    except grpc.aio.AioRpcError as error:
        ended = error.code().name
    await writer
    assert (got, ended) == (list(range(frames)), code)


async def test_a_write_that_meets_the_end_loses_neither_replies_nor_status():
    server, dice = grpc.aio.server(), random.Random(0)
    v1.add_SessionServiceServicer_to_server(EndsAtOnce(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    try:
        async with asyncio.timeout(60), grpc.aio.insecure_channel(address) as channel:
            stub = v1.SessionServiceStub(channel)
            for _ in range(100):
                await play(stub, dice.choice([0, 1, 5]), dice.choice(["OK", "ABORTED"]), dice.choice([0, 0.001]))
    finally:
        await server.stop(0)
