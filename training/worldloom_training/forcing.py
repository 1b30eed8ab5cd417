"""Stable Forcing: the student plays long episodes alone, and they are replayed with gradients against the teacher.

The teacher is the foundation as BI. It is given the same rollout, so it agrees with what the student has invented, but
each rest as it began, so it does not share the errors that have piled up since.
"""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from worldloom.families.pocket.folder import AUTOENCODER, EXPERT, MARKER
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom_training import team
from worldloom_training.forward import Batch, predict, predict_jointly
from worldloom_training.lesson import STUDENT_LEVELS, Lesson, Scores, distance, noised, together
from worldloom_training.loop import optimise
from worldloom_training.recipe import Forcing
from worldloom_training.rollouts import OwnEpisode, Recording, roll_out
from worldloom_training.run import TrainingRun
from worldloom_training.weights import expert_optimiser, freeze_compressor

LATEST = 6  # Targets come from so many of a window's last chunks, whose memory was most nearly this one.


def fit_by_forcing(run: TrainingRun, phase: Forcing, deadline: float) -> None:
    if team.leads() and not run.few_step.has(EXPERT):
        for name in (MARKER, AUTOENCODER, EXPERT):
            run.few_step.copy_from(run.folder, name)
    student, teacher = run.folder.expert().to(run.device), run.foundation.expert().to(run.device).requires_grad_(False)
    freeze_compressor(student)  # A rollout holds its features.
    save = run.saver("forcing", run.folder, EXPERT, student)
    replay, lesson = ReplayBuffer(student, teacher, run, phase), Lesson(student, run, STUDENT_LEVELS)
    optimiser = expert_optimiser(student, lesson.probes.parameters(), phase.rate)
    losses = together(*[replay.scores, lesson.causal] * phase.batches)
    optimise("forcing", losses, optimiser, deadline, save, graphed=False)


class ReplayBuffer:
    """Owns the student's latest episodes, and scores windows of them against the teacher."""

    def __init__(self, student: MemoryExpert, teacher: MemoryExpert, run: TrainingRun, phase: Forcing) -> None:
        self._student, self._teacher, self._run, self._phase = student, teacher, run, phase
        self._episodes: deque[OwnEpisode] = deque(maxlen=phase.rollouts_kept)
        self._batches = 0

    def scores(self) -> Scores:
        phase, recipe, device = self._phase, self._run.recipe, self._run.device
        if self._batches % (phase.steps_per_rollout * phase.batches) == 0:
            self._episodes.append(roll_out(self._student, self._teacher, self._run, phase.rollout_chunks))
        self._batches += 1
        episodes = [self._episodes[index] for index in torch.randint(len(self._episodes), (recipe.episode_batch,))]
        windows = [draw_window(episode.kept, recipe.chunks, recipe.targets) for episode in episodes]
        chunks, places, targets = (torch.stack(each).to(device) for each in zip(*windows, strict=True))

        denoised = chunks.gather(1, targets)
        own = torch.stack([episode.student.latents[at] for episode, at in zip(episodes, denoised, strict=True)])
        sigmas = torch.tensor(STUDENT_LEVELS)[torch.randint(len(STUDENT_LEVELS), targets.shape)].to(device)
        shared = {"places": places, "targets": targets, "noisy": noised(own, sigmas), "timesteps": 1000 * sigmas}

        def batch(recording: Callable[[OwnEpisode], Recording]) -> Batch:
            rows = [recording(episode).window(at) for episode, at in zip(episodes, chunks, strict=True)]
            return Batch(**{name: torch.stack([row[name] for row in rows]) for name in rows[0]}, **shared)

        with torch.no_grad():
            wanted = predict_jointly(self._teacher, batch(lambda episode: episode.teacher), self._run.joint_block)
        gap = distance(predict(self._student, batch(lambda episode: episode.student), self._run.block).clean, wanted)
        return {"loss": phase.weight * gap, "from the teacher": gap}


def draw_window(kept: list[tuple[int, ...]], length: int, targets: int) -> tuple[Tensor, Tensor, Tensor]:
    """A random chunk after its memory, padded to `length`; their places; and targets, each right after its anchor."""
    last = int(torch.randint(len(kept), ()))
    window = (*kept[last], last)
    anchored = [slot for slot, chunk in enumerate(window) if slot == 0 or window[slot - 1] == chunk - 1][-LATEST:]
    slots = torch.arange(length)
    doubled = (torch.rand(length) < torch.rand(())) & (slots > 0) & (slots < anchored[0] - 1)  # for longer budgets
    chunks = torch.tensor(window)[slots.clamp(max=len(window) - 1)]
    places = (slots < len(window)) + doubled.long()
    return chunks, places, torch.tensor(anchored)[torch.randint(len(anchored), (targets,))]
