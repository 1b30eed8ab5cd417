"""Programs that fork after they have used the SDK. Each runs in a process of its own, and prints what it found."""

import asyncio
import gc
import json
import multiprocessing
import os
import sys
import zlib

import gymnasium
import numpy as np

from worldloom.client import AsyncClient, Client, WorldloomError
from worldloom.client.gym import ENVIRONMENT_ID

IMAGE = sys.argv[2]
client = Client()


def new_world():
    return client.create_session(IMAGE, "a meadow", mode="stepped", lossless=True, seed=3)


def vector():
    """An env in this process is mid-episode during the fork, as one for evaluation would be."""
    world, actions = new_world(), np.array([[1, 0, 0, 0, 0], [0, 0, 1, 0, 0]])
    options = {"session": world.name, "judge": lambda frames, state: (state.pose.z, False)}
    here = gymnasium.make_vec(ENVIRONMENT_ID, 2, "sync", **options)
    starts = [here.reset(seed=5)[0].copy()]
    there = gymnasium.make_vec(ENVIRONMENT_ID, 2, "async", **options)
    starts.append(there.reset(seed=5)[0])
    (ours, rewards, *_), (theirs, their_rewards, *_) = here.step(actions), there.step(actions)
    here.close(), there.close()
    return {
        "same": [np.array_equal(*starts), np.array_equal(ours, theirs)],
        "rewards": [rewards.tolist(), their_rewards.tolist()],
        "worlds": len(list(client.list_sessions())),
    }


def with_inherited_client(_=None):
    with client.play(new_world()) as stream:
        return zlib.crc32(stream.step("w-8").tobytes())


def with_files(given):
    world = new_world()
    with given.watch_events(world) as events, given.play(world) as stream:
        stream.step("w-8")
        assert "player_joined" in (event.kind for event in events)
    given.export_session(world, "copy.world")
    with given.watch(given.import_session("copy.world"), from_frame=0) as stream:
        return zlib.crc32(np.stack([frame.pixels for frame in stream.frames(29)]).tobytes())


def with_asyncio(_):
    async def missing():
        async with AsyncClient() as own:
            await own.get_session("0" * 32)

    client.close()
    gc.collect()
    return failure(lambda: asyncio.run(missing()))


def with_inherited_stream(_):
    return failure(open_stream.step)


def failure(call):
    try:
        call()
    except WorldloomError as error:
        return f"{type(error).__name__} {getattr(error, 'reason', error)}"


def pool():
    global open_stream
    expected = with_inherited_client()
    with client.play(new_world()) as open_stream:
        with multiprocessing.get_context("fork").Pool(2) as workers:
            frames = [*workers.map(with_inherited_client, range(2)), workers.apply(with_files, [client])]
            errors = [workers.apply(job, [None]) for job in (with_asyncio, with_inherited_stream)]
        frames.append(zlib.crc32(open_stream.step("w-8").tobytes()))
    return {"same": [each == expected for each in frames], "errors": errors}


def bare_fork():
    """The child leaves both `with` blocks and ends as a program does. None of that may reach the parent's stream."""
    states = []
    with client, client.play(new_world(), on_event=lambda event: states.append(getattr(event, "state", ""))) as stream:
        if not (child := os.fork()):
            sys.exit(len(client.list_models()) + 10)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"status": status, "frames": len(stream.step()), "reconnected": "reconnecting" in states}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
