"""The chunk that is on its way out, as its record is first made and then revised."""

from dataclasses import dataclass, replace
from typing import Self

import msgspec

from worldloom.contract.messages import Latents, Tensor
from worldloom.journal.types import Chunk, Inputs
from worldloom.router.session.inputs import Reading
from worldloom.router.session.planner import Plan
from worldloom.world.action import airborne_after
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings


@dataclass(frozen=True)
class Draft:
    """One version of a chunk, with all that it was made from."""

    chunk: Chunk
    latents: Tensor
    plan: Plan
    inputs: Inputs
    reading: Reading  # the last that it reflects
    revisions: int = 0

    @classmethod
    def first(
        cls, last: Chunk | None, plan: Plan, inputs: Inputs, reading: Reading, made: Latents, settings: Settings
    ) -> Self:
        index, before = last.index + 1 if last else 0, None if plan.cut else last
        start = before.pose if before else Pose()
        chunk = Chunk(
            index=index,
            actions=reading.actions,
            prompt=inputs.prompt,
            memory=msgspec.Raw(made.memory),
            timestamp=settings.span(index)[0],
            last_input_id=reading.sequence,
            description=inputs.description,
            story=plan.story,
            text=plan.text,
            ambience=plan.ambience,
            airborne=airborne_after((each.jump for each in before.actions), before.airborne) if before else 0,
            shot=plan.shot.first,
            image=plan.cut,
            pose=start.after(reading.actions),
            start_pose=start,
            baseline=plan.baseline,
        )
        return cls(chunk, made.latents, plan, inputs, reading)

    def reflecting(self, reading: Reading, plan: Plan, inputs: Inputs) -> Self:
        """This chunk with its last latent frames as a later reading has them. It may need generating again."""
        chunk, shown = self.chunk, len(self.chunk.actions) - len(reading.actions)
        assert chunk.start_pose
        actions = chunk.actions[:shown] + reading.actions
        chunk = replace(chunk, actions=actions, pose=chunk.start_pose.after(actions), prompt=inputs.prompt)
        chunk = replace(chunk, baseline=plan.baseline)
        if plan.text != chunk.text:
            chunk = replace(chunk, text=plan.text, reworded=True)
        if reading.sequence > chunk.last_input_id:
            ids = (chunk.input_ids or (chunk.last_input_id,) * shown)[:shown] + (reading.sequence,) * len(
                reading.actions
            )
            chunk = replace(chunk, input_ids=ids, last_input_id=reading.sequence)
        return replace(self, chunk=chunk, plan=plan, inputs=inputs, reading=reading)

    def looks_like(self, other: Self) -> bool:
        """Whether the model is given the same for both."""
        return (self.chunk.actions, self.plan.text) == (other.chunk.actions, other.plan.text)

    def generated(self, made: Latents) -> Self:
        chunk = replace(self.chunk, memory=msgspec.Raw(made.memory))
        return replace(self, chunk=chunk, latents=made.latents, revisions=self.revisions + 1)
