"""The rules of pocket's world: from actions and prompts to each latent frame's scene, for many episodes at once."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from worldloom.families.pocket import world

STRIDE = 0.7  # distance walked in a latent frame
MAX_PITCH = 3 * world.PITCH_PIXELS
JUMP_HEIGHTS = (0.0, 0.7, 1.0, 0.7)  # by latent frames since take-off
PICTURE_STEPS = 8  # latent frames of walking that dissolve a foreign picture
PICTURE_ZOOM = 1.06  # in each of them


@dataclass(frozen=True)
class Scene:
    """All that a frame depends on. The fields share their leading dimensions."""

    x: Tensor
    z: Tensor
    heading: Tensor  # pixels of the panorama, to the right
    pitch: Tensor  # pixels, upwards
    lift: Tensor  # share of a jump's height
    time: Tensor  # latent frames
    # A foreign start picture hangs before the world, until the camera turns or walks away from it.
    opacity: Tensor
    frame: Tensor  # (..., 4): the view's left, top, right and bottom, in the picture's pixels
    remains: Tensor  # (..., 4): likewise, the part that has never left the view
    # The rest are whole numbers, which do not blend.
    picture: Tensor
    weather: Tensor
    third_person: Tensor
    pose: Tensor  # index into sprites.POSES
    coat: Tensor
    balloons: Tensor  # (..., 3): colours that differ in each episode, so only memory can know them

    def map(self, change: Callable[..., Tensor], *others: "Scene") -> "Scene":
        names = [field.name for field in dataclasses.fields(self)]
        return Scene(**{name: change(*(getattr(scene, name) for scene in (self, *others))) for name in names})

    def __getitem__(self, index: Any) -> "Scene":
        return self.map(lambda field: field[index])

    def towards(self, other: "Scene", share: float) -> "Scene":
        return self.map(lambda own, new: own.lerp(new, share) if own.is_floating_point() else own, other)


def start_scene(count: int, **chosen: Tensor) -> Scene:
    """Make a scene on the path, by day and in the first person, but for the chosen fields."""
    real, whole = torch.zeros(count), torch.zeros(count, dtype=torch.long)
    view = torch.tensor([0.0, 0.0, world.WIDTH, world.HEIGHT]).repeat(count, 1)
    scene = Scene(
        x=real, z=real, heading=real, pitch=real, lift=real, time=real, opacity=real, frame=view, remains=view,
        picture=whole, weather=whole, third_person=whole, pose=whole, coat=whole,
        balloons=torch.arange(3).repeat(count, 1),
    )  # fmt: skip
    return dataclasses.replace(scene, **chosen)


def play(start: Scene, actions: Tensor, weather: Tensor, coat: Tensor) -> Scene:
    """Scenes as (episode, latent frame). `actions` holds rows as the model reads them; frame 0 is the start.

    `weather` and `coat` are what each frame's prompt asks for. A weather of -1 leaves it as it is.
    """
    scenes, airborne = [start], torch.zeros_like(start.pose)
    for index in range(1, actions.shape[1]):
        last = scenes[-1]
        tilt, turn, forward, lateral, first_person, jump = actions[:, index].unbind(-1)
        turn = (turn / world.YAW_SPEED).round() * world.YAW_PIXELS
        pitch = (last.pitch + (tilt / world.PITCH_SPEED).round() * world.PITCH_PIXELS).clamp(-MAX_PITCH, MAX_PITCH)
        angle = (last.heading + turn / 2) * 2 * math.pi / world.PANORAMA_WIDTH
        stride = STRIDE / torch.hypot(forward, lateral).clamp(min=1)
        airborne = torch.where(airborne > 0, (airborne + 1) % len(JUMP_HEIGHTS), jump.long())
        walking = (forward != 0) | (lateral != 0)
        facing = torch.where(forward != 0, forward < 0, 2 + (lateral < 0))
        frame = _moved_frame(last.frame, turn + 3 * lateral, last.pitch - pitch, PICTURE_ZOOM**-forward)
        corners = last.remains[:, :2].maximum(frame[:, :2]), last.remains[:, 2:].minimum(frame[:, 2:])
        scenes.append(
            dataclasses.replace(
                last,
                x=last.x + stride * (forward * angle.sin() + lateral * angle.cos()),
                z=last.z + stride * (forward * angle.cos() - lateral * angle.sin()),
                heading=last.heading + turn,
                pitch=pitch,
                lift=torch.tensor(JUMP_HEIGHTS)[airborne],
                time=last.time + 1,
                opacity=(last.opacity - walking / PICTURE_STEPS).clamp(min=0),
                frame=frame,
                remains=torch.cat(corners, dim=1),
                weather=torch.where(weather[:, index] < 0, last.weather, weather[:, index]),
                third_person=(first_person == 0).long(),
                pose=walking * (1 + 2 * facing + index % 2),
                coat=coat[:, index],
            )
        )
    return start.map(lambda *frames: torch.stack(frames, dim=1), *scenes[1:])


def _moved_frame(frame: Tensor, right: Tensor, down: Tensor, scale: Tensor) -> Tensor:
    half = (frame[:, 2:] - frame[:, :2]) / 2
    centre = frame[:, :2] + half + torch.stack([right, down], dim=1) * 2 * half[:, :1] / world.WIDTH
    return torch.cat([centre - half * scale[:, None], centre + half * scale[:, None]], dim=1)
