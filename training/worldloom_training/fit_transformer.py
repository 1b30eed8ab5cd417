"""The foundation, which learns every noise level, and the student, which learns the four that serving uses."""

from worldloom.families.pocket.folder import EXPERT, Stint, WeightsFolder
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom_training.lesson import FOUNDATION_LEVELS, STUDENT_LEVELS, Lesson, together
from worldloom_training.loop import optimise
from worldloom_training.recipe import TrainingPhase
from worldloom_training.run import TrainingRun
from worldloom_training.weights import expert_optimiser, fill_in_noise_levels, freeze_compressor, new_expert


def fit_foundation(run: TrainingRun, phase: TrainingPhase, deadline: float) -> None:
    """Flow matching. One network learns to be both AR and BI."""
    expert, past = _first_of(run, run.foundation, run.folder, run.origin, fill_in=True)
    save = run.saver("foundation", run.foundation, EXPERT, expert, past)
    lesson = Lesson(expert, run, FOUNDATION_LEVELS)
    optimiser = expert_optimiser(expert, lesson.probes.parameters(), phase.rate)
    optimise("foundation", together(*[lesson.causal, lesson.joint] * phase.batches), optimiser, deadline, save)


def fit_student(run: TrainingRun, phase: TrainingPhase, deadline: float) -> None:
    expert, past = _first_of(run, run.folder, run.foundation, run.origin)
    save = run.saver("transformer", run.folder, EXPERT, expert, past)
    lesson = Lesson(expert, run, STUDENT_LEVELS)
    optimiser = expert_optimiser(expert, lesson.probes.parameters(), phase.rate)
    optimise("transformer", together(*[lesson.causal] * phase.batches), optimiser, deadline, save)


def _first_of(
    run: TrainingRun, *folders: WeightsFolder | None, fill_in: bool = False
) -> tuple[MemoryExpert, tuple[Stint, ...]]:
    """The first transformer that exists, or else a new one, and the training that it has had."""
    source = next((folder for folder in folders if folder and folder.has(EXPERT)), None)
    if source is None:
        return new_expert(run.folder.config()).to(run.device), run.folder.marker().training
    expert = source.expert()
    if fill_in and source.marker().kind == "student":
        fill_in_noise_levels(expert)
    if run.recipe.freeze_compressor:
        freeze_compressor(expert)
    return expert.to(run.device), source.marker().training
