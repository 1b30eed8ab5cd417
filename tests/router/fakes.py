"""Stages whose outputs are hashes of everything that the real ones depend on, so that any inexact restore shows."""

import asyncio
import functools
import hashlib
import re
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction

import av
import msgspec
from PIL import Image

from worldloom.contract import messages as m
from worldloom.contract import tasks as e
from worldloom.contract.errors import Code, StageError
from worldloom.world.clock import FrameClock
from worldloom.world.cost import Cost
from worldloom.world.reaction import DirectorReply
from worldloom.world.recall import shortlist
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

DEFAULTS = Settings("fast", 64, 64, 4, 1, 1, 4, 7.0, 1.0, "unipc", "", 3.0, 1.0, 42, 120, 8)
DECODER_REACH = 2  # chunks
FEATURE_REACH = 6  # chunks
IMAGE_CHUNKS = 5
LATENT_BYTES = 256  # of one latent frame


def model(fingerprint="weights-1"):
    variants = {"fast": Variant(DEFAULTS, frozenset({"steps"}), fingerprint, cost=Cost(16, 32, 1, True))}
    return ModelSpec("toy", "hashes", variants, replay_latent_frames=4 * DECODER_REACH, decoder_feedback=True)


def digest(*parts):
    return m.Tensor("float32", (4,), hashlib.blake2b(repr(parts).encode(), digest_size=16).digest())


class FakeWorker:
    def __init__(self, name, fingerprint="weights-1"):
        self.name = name
        self.model = model(fingerprint)
        self.states = {}
        self.abilities = {}
        self.requests = []
        self.alive = True
        self.awake = asyncio.Event()
        self.awake.set()
        self.before = lambda request: None  # may raise, or kill the worker
        self.after_reply = lambda reply: None
        self.after_call = None  # awaited once a request's replies have gone
        self.waiting = False
        self.padding = 0
        self.chunk_seconds = 0.001
        self.runtime = None
        self._busy = asyncio.Lock()

    def kill(self):
        self.alive = False
        self.states.clear()

    def count(self, kind):
        return sum(isinstance(request, kind) for request in self.requests)

    async def call(self, request):
        async with self._busy:
            self.waiting = not self.awake.is_set()
            await self.awake.wait()
            await asyncio.sleep(0)
            self.before(request)
            self._check_alive()
            self.requests.append(request)
            for reply in list(self._handle(request)):
                yield reply
                self.after_reply(reply)
                self._check_alive()
        if self.after_call:
            await self.after_call(request)

    def _check_alive(self):
        if not self.alive:
            raise StageError(Code.UNAVAILABLE, f"{self.name} is dead")

    def _handle(self, request):
        match request:
            case m.Describe():
                yield m.Description(self.model, self.chunk_seconds, 500, runtime=self.runtime)
            case m.KeepAlive():
                yield m.Status(tuple(self.states), self.abilities)
            case m.Close():
                if self.states.get(request.session, (request.epoch,))[0] <= request.epoch:
                    self.states.pop(request.session, None)
            case m.PlanRestore():
                reach = FEATURE_REACH if self.model.decoder_feedback else 0
                whole = {0, *range(max(0, request.chunk + 1 - reach), request.chunk + 1)}
                chunks = whole.union(kept_chunks(request.memory, request.chunk))
                yield m.RestorePlan(tuple(sorted(chunks)), tuple(sorted(whole)), reach)
            case _:
                yield from self.serve(request)

    def open(self, request, state):
        if self.states.get(request.session, (0,))[0] > request.epoch:
            raise StageError(Code.STALE_EPOCH, "stale")
        self.states[request.session] = (request.epoch, state)

    def state(self, request):
        epoch, state = self.states.get(request.session, (-1, None))
        if epoch != request.epoch:
            raise StageError(Code.STALE_EPOCH if epoch > request.epoch else Code.NO_STATE, "not this state")
        return state


def run_task(task):
    """A character repeats the best that it is reminded of, and fires the triggers whose words it hears.

    Recordings hold their words, one utterance a line.
    """
    match task:
        case e.Direct():
            text, triggers = task.approach.text, task.description.character(task.approach.subject).triggers
            fired = tuple(number for number, trigger in enumerate(triggers, 1) if trigger.when in text)
            reply = DirectorReply(f"you said {text}", "nods", (f"noted {text}",), fired)
            return e.Direction(reply, shortlist(task.candidates, text)[:2])
        case e.Speak():
            return e.Spoken(task.text.encode(), 2.0)
        case e.DescribeImage():
            return e.Caption("a red hat" if task.of_subject else "a snowy field")
        case e.Transcribe():
            return e.Transcript(("it thunders",))
        case e.TranscribeFile():
            return e.Transcript(tuple(task.file.decode().split("\n")[task.skip : None if task.whole else -1]))
    return e.Prepared()


class Encoder(FakeWorker):
    def __init__(self, *args):
        super().__init__(*args)
        self.abilities = dict.fromkeys(e.ABILITIES, e.Ability(True, "a fake"))
        self.tasks = {}
        self.run_task = run_task  # None means that it is not done yet

    def kill(self):
        super().kill()
        self.tasks.clear()

    def serve(self, request):
        if isinstance(request, m.EncodeText):
            yield m.Text(digest(request.text))
        elif isinstance(request, m.CountTokens):
            yield m.TokenCounts(tuple(1 + len(word) // 4 for word in request.words))
        elif isinstance(request, m.ReadWeather):
            yield m.WeatherNames(tuple(["", *re.findall("rain|snow|night", text)][-1] for text in request.texts))
        elif isinstance(request, m.ReadAmbience):
            yield m.Ambience((len(request.text) / 1000, *request.before[:1]))
        elif isinstance(request, m.StartTask):
            self.tasks[request.id] = request.task
        elif isinstance(request, m.PollTask):
            if request.id not in self.tasks:
                raise StageError(Code.NO_STATE, "no such task")
            yield m.TaskState(self.run_task(self.tasks[request.id]))
        else:
            for chunk in range(IMAGE_CHUNKS):
                yield m.Conditioning((digest(request.image, request.fit, chunk),))


def kept_chunks(memory, chunk):
    kept = msgspec.msgpack.decode(memory)["kept"]
    if kept[-1:] != [chunk]:
        raise StageError(Code.INVALID, "that is an impossible memory")
    return kept


@dataclass
class Rollout:
    settings: Settings
    text: m.Tensor | None = None
    image: m.Conditioning | None = None
    generated: m.Tensor | None = None
    entries: dict = field(default_factory=dict)
    latents: dict = field(default_factory=dict)


class Denoiser(FakeWorker):
    """Its memory keeps the first chunk and the latest, and forgets one of the others by the actions."""

    def serve(self, request):
        if isinstance(request, m.OpenDenoiser):
            self.open(request, Rollout(request.settings))
        elif isinstance(request, m.Generate):
            yield self.generate(request, self.state(request))
        else:
            yield from self.remember(request, self.state(request))

    def generate(self, request, rollout):
        assert request.chunk == max(rollout.entries, default=-1) + 1
        rollout.text, rollout.image = request.text or rollout.text, request.image or rollout.image
        ends = [rollout.latents[chunk] for chunk in (0, request.chunk - 1) if request.chunk]
        inputs = (rollout.settings.seed, request.chunk, request.actions, rollout.image, rollout.text)
        shape = (1, rollout.settings.chunk_length, 8, 8)
        shown = rollout.generated.data[: request.shown * LATENT_BYTES] if request.shown else b""
        rest = digest(inputs, rollout.entries, ends).data * 16 * (shape[1] - request.shown)
        rollout.generated = m.Tensor("float32", shape, shown + rest)
        kept = [*rollout.entries, request.chunk]
        if len(kept) > rollout.settings.memory_budget:
            del kept[1 + digest(request.actions).data[0] % (len(kept) - 2)]
        return m.Latents(rollout.generated, msgspec.msgpack.encode({"kept": kept}))

    def remember(self, request, rollout):
        for record in request.records:
            assert record.chunk > max(rollout.entries, default=-1)
            assert bool(record.feedback) == self.model.decoder_feedback
            rollout.text, rollout.image = record.text or rollout.text, record.image or rollout.image
            if latents := rollout.generated if record.as_generated else record.latents:
                rollout.latents[record.chunk] = (latents, rollout.image)
            features = record.features
            if not self.model.decoder_feedback:
                features = rollout.latents[record.chunk]
            elif features is None:
                first = max(0, record.chunk - FEATURE_REACH)
                features = digest([rollout.latents[chunk] for chunk in range(first, record.chunk + 1)])
                yield m.Features(record.chunk, features)
            rollout.entries[record.chunk] = (record.actions, record.feedback, rollout.image, features, rollout.text)
        if request.memory:
            kept = kept_chunks(request.memory, request.records[-1].chunk)
            rollout.entries = {chunk: rollout.entries[chunk] for chunk in kept}


@dataclass
class Stream:
    settings: Settings
    chunk: int
    clock: FrameClock
    recent: deque = field(default_factory=lambda: deque(maxlen=DECODER_REACH + 1))
    key_frame: bool = True
    start: int = 0  # the next latent frame within the chunk


@functools.cache
def key_frame(colour):
    """Real H.264, for the tests in which a router looks at a frame."""
    codec = av.VideoCodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 64, 64, "yuv420p", Fraction(1, 16)
    picture = av.VideoFrame.from_image(Image.new("RGB", (64, 64), colour))
    return b"".join(map(bytes, [*codec.encode(picture), *codec.encode(None)]))


class Decoder(FakeWorker):
    colour = None  # if set, it gives each frame's colour

    def serve(self, request):
        if isinstance(request, m.OpenDecoder):
            clock = FrameClock(request.settings, request.delivery.filled(request.settings).fps)
            self.open(request, Stream(request.settings, request.chunk, clock))
            return
        stream = self.state(request)
        assert (request.chunk, request.start) == (stream.chunk, stream.start)
        length = stream.settings.chunk_length
        stream.chunk, stream.start = divmod(request.chunk * length + (request.stop or length), length)
        if request.start:
            stream.recent.pop()
        elif request.cut:
            stream.recent.clear()
        stream.recent.append(request.latents)
        stream.key_frame |= request.key_frame
        if request.replay:
            return
        for latent in range(request.chunk * length + request.start, stream.chunk * length + stream.start):
            packets, seen = [], (list(stream.recent)[:-1], request.latents.data[: (latent % length + 1) * LATENT_BYTES])
            first, end = (stream.clock.delivered(DEFAULTS.geometry.frames(each)) for each in (latent, latent + 1))
            for frame in range(max(first, request.first_frame), end):
                data = key_frame(self.colour(frame)) if self.colour else digest(seen, frame).data + bytes(self.padding)
                indices = stream.clock.sound_packets(frame) if request.sound else ()
                sound = tuple(digest(request.sound, index).data for index in indices)
                packets.append(m.EncodedFrame(frame, stream.key_frame, data, sound))
                stream.key_frame = False
            if packets:
                yield m.Frames(latent, tuple(packets))
        if self.model.decoder_feedback and not stream.start:
            yield m.Feedback(digest(stream.recent))
