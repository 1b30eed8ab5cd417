"""Runs story tasks with pretrained models."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from worldloom.contract import tasks as e
from worldloom.contract.messages import TaskState
from worldloom.media.audio_files import SPEECH_RATE, decode_audio
from worldloom.media.opus import encode_voice
from worldloom.media.utterances import Utterances
from worldloom.stage_options import StageOptions
from worldloom.stages.encoder.story.judge import Judge
from worldloom.stages.encoder.story.local_director import LocalDirector
from worldloom.stages.encoder.story.model_store import MissingModelError, ModelStore, shown
from worldloom.stages.encoder.story.recall import Recall, Recollection
from worldloom.stages.encoder.story.remote_director import RemoteDirector
from worldloom.stages.encoder.story.vision import Vision
from worldloom.stages.encoder.story.voice import Voice
from worldloom.stages.encoder.story.whisper import Transcriber
from worldloom.stages.loading import choose_device
from worldloom.world.description import Subject, Trigger
from worldloom.world.reaction import validated
from worldloom.world.recall import shortlist
from worldloom.world.story import Approach, StoryFact

log = logging.getLogger(__name__)

Reporter = Callable[[TaskState], None]
RECALL_RETRY_SECONDS = 60.0


class TaskRunner:
    """Runs a task in the caller's thread. It owns the models, and loads each when it is first needed."""

    def __init__(self, options: StageOptions) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._options, self._store = options, ModelStore(options)
        self._models: dict[tuple[str, str], Any] = {}
        self._loading: dict[str, str] = {}  # the model that is loading, by ability
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._building = threading.Lock()  # transformers sets the default dtype for the whole process meanwhile
        self._recall_retry = 0.0

    def loading(self, task: e.StoryTask) -> TaskState | None:
        return TaskState(loading=name) if (name := self._loading.get(task.needs)) else None

    @torch.inference_mode()
    def do(self, task: e.StoryTask, report: Reporter) -> e.Outcome:
        if isinstance(task, e.TranscribeFile):  # A bad file is refused before any model is fetched.
            utterances = _utterances(task)
        elif isinstance(task, e.Transcribe):
            utterances = [np.frombuffer(task.samples, np.float32)]
        model = self._model(task.needs, report, task.voice if isinstance(task, e.Speak) else "")
        report(TaskState())
        match task:
            case e.Transcribe() | e.TranscribeFile():
                texts = tuple(map(model.transcribe, utterances))
                wordless = [samples for samples, text in zip(utterances, texts, strict=True) if not text]
                return e.Transcript(texts, model.hint(max(wordless, key=len)) if wordless else "")
            case e.DescribeImage():
                return e.Caption(model.describe(task.image, task.of_subject))
            case e.Speak():
                samples, rate = model.speak(task.text)
                return e.Spoken(encode_voice(samples, rate), len(samples) / rate)
            case e.Direct():
                return self._direct(model, task, report)
        return e.Prepared()

    def _direct(self, director: LocalDirector | RemoteDirector, task: e.Direct, report: Reporter) -> e.Direction:
        subject = task.description.character(task.approach.subject)
        best = self._recalled(task, director.recollection(task.approach), report)
        recalled = tuple(fact for fact in task.candidates if fact in best)
        if isinstance(director, RemoteDirector):
            return e.Direction(validated(director.direct(task, recalled), subject), recalled)
        best_last = sorted(recalled, key=lambda fact: fact in best[:2])
        reply = director.direct(task, best_last, self._fired(subject, task.approach, report))
        return e.Direction(validated(reply, subject), recalled, director.unread_tokens)

    def _fired(self, subject: Subject, approach: Approach, report: Reporter) -> list[Trigger]:
        if not subject.triggers:
            return []
        if not self._store.names("judge"):
            raise MissingModelError(f"{subject.name} has triggers, and this server's judge model is turned off")
        judge: Judge = self._model("judge", report)
        report(TaskState())
        return judge.fired(subject, approach)

    def _recalled(self, task: e.Direct, wanted: Recollection, report: Reporter) -> tuple[StoryFact, ...]:
        """Rank the candidate facts by meaning. Without the recall model, rank them by their words."""
        if task.candidates and self._store.names("recall") and time.monotonic() > self._recall_retry:
            try:
                return self._model("recall", report).best(task.candidates, task.approach, wanted)
            except MissingModelError as error:
                log.warning("facts are recalled by their words alone: %s", error)
                self._recall_retry = time.monotonic() + RECALL_RETRY_SECONDS
            finally:
                report(TaskState())
        return shortlist(task.candidates, task.approach.text)[: wanted.most]

    def _model(self, ability: e.AbilityName, report: Reporter, voice: str = "") -> Any:
        options = self._options
        if ability in ("director", "judge") and options.director_url:
            url, key = options.director_url, options.director_key
            return RemoteDirector(url, options.director_model, key, options.director_timeout)
        name = self._store.voices().get(voice) or self._store.names(ability)[0]
        with self._locks[ability]:
            if (ability, name) not in self._models:
                self._loading[ability] = label = shown(name)
                try:
                    report(TaskState(loading=label))
                    path = self._store.fetch(name, lambda done, total: report(TaskState(None, label, done, total)))
                    report(TaskState(loading=label))
                    self._models[ability, name] = self._build(ability, label, path)
                finally:
                    del self._loading[ability]
            return self._models[ability, name]

    def _build(self, ability: e.AbilityName, label: str, path: Path) -> Any:
        log.info("loading %s", label)
        try:
            device = choose_device(self._options.story_device)
            with self._building:
                if ability == "voice":
                    return Voice(path)
                if ability == "speech":
                    return Transcriber(path, device, self._options.speech_language)
                return {"vision": Vision, "director": LocalDirector, "judge": Judge, "recall": Recall}[ability](
                    path, device
                )
        except Exception as error:  # Each library has its own errors, and they hold the server's paths.
            log.error("cannot load %s: %s", path, error)
            raise MissingModelError(f"{label} cannot be loaded; see the encoder's log") from error


def _utterances(task: e.TranscribeFile) -> list[np.ndarray]:
    cutter, samples = Utterances(SPEECH_RATE, 1), decode_audio(task.file)
    found = cutter.feed((samples * 32767).astype("<i2").tobytes())
    if not task.whole:
        return found[task.skip :]
    found += cutter.flush()
    return [samples[:0]] if cutter.only_noise else found[task.skip :]
