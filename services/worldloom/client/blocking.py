"""The blocking client: the asyncio one, run on a thread that all clients share, so streams live between calls."""

import asyncio
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from worldloom.client import forking
from worldloom.client.aio import AsyncClient
from worldloom.client.event_types import SessionEvent
from worldloom.client.stream import AsyncStream
from worldloom.client.types import Session, StateChange
from worldloom.client.watching import AsyncEventWatch
from worldloom.world.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

_THREAD_NAME = "worldloom-client"


@forking.per_process
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
    return loop


def _run(start: Callable[[], Awaitable[T]]) -> T:
    if threading.current_thread().name == _THREAD_NAME:
        raise InputError("a callback cannot call the client, which would wait for itself; hand the work to a thread")
    ended = threading.Event()

    async def run() -> T:
        try:
            return await start()
        finally:
            ended.set()

    result: Future[T] = asyncio.run_coroutine_threadsafe(run(), _loop())
    try:
        return result.result()
    finally:
        if result.cancel():  # Interrupted: let the call remove its partial file before the program ends.
            ended.wait(1)


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(lambda: method(self._async, *args, **kwargs))

    return call


def _iterating(method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._async, *args, **kwargs)
        while (item := _run(lambda: anext(items, None))) is not None:
            yield item

    return iterate


def _streaming(method: Callable[Concatenate[Any, P], AsyncStream]) -> Callable[Concatenate[Any, P], "Stream"]:
    @functools.wraps(method)
    def open_stream(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> "Stream":
        return Stream(method(self._async, *args, **kwargs))

    return open_stream


class Stream:
    """An AsyncStream whose methods block, and so need no `await`. One thread may read while others steer."""

    def __init__(self, stream: AsyncStream) -> None:
        self._async = stream

    def __enter__(self) -> Self:
        _run(self._async.__aenter__)
        return self

    def __exit__(self, *exception: object) -> None:
        _run(self._async.__aexit__)

    @property
    def session(self) -> Session:
        return self._async.session

    @property
    def state(self) -> StateChange:
        return self._async.state

    @property
    def scopes(self) -> tuple[str, ...]:
        return self._async.scopes

    packets = _iterating(AsyncStream.packets)
    frames = _iterating(AsyncStream.frames)
    step = _blocking(AsyncStream.step)
    send_steps = _blocking(AsyncStream.send_steps)
    hold = _blocking(AsyncStream.hold)
    look = _blocking(AsyncStream.look)
    set_perspective = _blocking(AsyncStream.set_perspective)
    set_prompt = _blocking(AsyncStream.set_prompt)
    describe = _blocking(AsyncStream.describe)
    send_event = _blocking(AsyncStream.send_event)
    end_event = _blocking(AsyncStream.end_event)
    say = _blocking(AsyncStream.say)
    act = _blocking(AsyncStream.act)
    reaction = _blocking(AsyncStream.reaction)
    send_reference = _blocking(AsyncStream.send_reference)
    cut = _blocking(AsyncStream.cut)
    send_recording = _blocking(AsyncStream.send_recording)
    send_speech = _blocking(AsyncStream.send_speech)
    end_speech = _blocking(AsyncStream.end_speech)
    request_key_frame = _blocking(AsyncStream.request_key_frame)
    set_bitrate = _blocking(AsyncStream.set_bitrate)


class EventWatch:
    """An AsyncEventWatch that has begun, and whose methods block. One thread may close it while another reads."""

    def __init__(self, watch: AsyncEventWatch) -> None:
        self._async = _run(watch.__aenter__)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SessionEvent:
        if (event := self.poll(None)) is None:
            raise StopIteration
        return event

    @property
    def cursor(self) -> str:
        return self._async.cursor

    poll = _blocking(AsyncEventWatch.poll)
    close = _blocking(AsyncEventWatch.close)


def _watching(method: Callable[Concatenate[Any, P], AsyncEventWatch]) -> Callable[Concatenate[Any, P], EventWatch]:
    @functools.wraps(method)
    def begin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> EventWatch:
        return EventWatch(method(self._async, *args, **kwargs))

    return begin


def _wrapping(make: Callable[P, AsyncClient]) -> Callable[Concatenate[Any, P], None]:
    @functools.wraps(AsyncClient.__init__)
    def init(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._async = make(*args, **kwargs)

    return init


class Client:
    """An AsyncClient whose methods block, and so need no `await`. Threads may share one."""

    __init__ = _wrapping(AsyncClient)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    close = _blocking(AsyncClient.close)
    server_version = _blocking(AsyncClient.server_version)
    list_models = _blocking(AsyncClient.list_models)
    create_session = _blocking(AsyncClient.create_session)
    get_session = _blocking(AsyncClient.get_session)
    get_world_state = _blocking(AsyncClient.get_world_state)
    list_sessions = _iterating(AsyncClient.list_sessions)
    delete_session = _blocking(AsyncClient.delete_session)
    play = _streaming(AsyncClient.play)
    watch = _streaming(AsyncClient.watch)
    pause_session = _blocking(AsyncClient.pause_session)
    resume_session = _blocking(AsyncClient.resume_session)
    fork_session = _blocking(AsyncClient.fork_session)
    rewind_session = _blocking(AsyncClient.rewind_session)
    export_video = _blocking(AsyncClient.export_video)
    export_session = _blocking(AsyncClient.export_session)
    import_session = _blocking(AsyncClient.import_session)
    create_token = _blocking(AsyncClient.create_token)
    list_usage = _iterating(AsyncClient.list_usage)
    set_prompt = _blocking(AsyncClient.set_prompt)
    describe = _blocking(AsyncClient.describe)
    send_event = _blocking(AsyncClient.send_event)
    end_event = _blocking(AsyncClient.end_event)
    say = _blocking(AsyncClient.say)
    act = _blocking(AsyncClient.act)
    send_reference = _blocking(AsyncClient.send_reference)
    cut = _blocking(AsyncClient.cut)
    eject = _blocking(AsyncClient.eject)
    update_session = _blocking(AsyncClient.update_session)
    get_thumbnail = _blocking(AsyncClient.get_thumbnail)
    erase = _blocking(AsyncClient.erase)
    list_story = _iterating(AsyncClient.list_story)
    watch_events = _watching(AsyncClient.watch_events)
    list_workers = _blocking(AsyncClient.list_workers)
    drain_worker = _blocking(AsyncClient.drain_worker)
    undrain_worker = _blocking(AsyncClient.undrain_worker)
    cordon_worker = _blocking(AsyncClient.cordon_worker)
    uncordon_worker = _blocking(AsyncClient.uncordon_worker)
    admission_stopped = _blocking(AsyncClient.admission_stopped)
    set_admission_stopped = _blocking(AsyncClient.set_admission_stopped)
