"""A Gymnasium environment over stepped sessions. It needs the `gym` extra."""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

from worldloom.client import arguments
from worldloom.client.blocking import Client, Stream
from worldloom.client.errors import NotFoundError
from worldloom.client.extras import needs_extra
from worldloom.client.story_types import WorldState
from worldloom.client.types import Action, Session
from worldloom.world.errors import InputError

with needs_extra("gym", "the Gymnasium environment"):
    import gymnasium
    import numpy as np
    from gymnasium import spaces
    from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
# Given a chunk's frames and the state after it: the reward, and whether the episode is over.
Judge = Callable[[Pixels, WorldState], tuple[float, bool]]

ENVIRONMENT_ID = "worldloom/World-v0"
_SIGNS = (0, 1, -1)
_CHOICES = {"forward": 3, "lateral": 3, "yaw": 3, "pitch": 3, "jump": 2}  # in the order of an action's parts


class WorldEnv(gymnasium.Env[Pixels, NDArray[np.int64]]):
    """Each episode is a fork of `session`, and each step is one chunk, whose last frame is the observation.

    An action is (forward, right, turn right, look up, jump), less those that the model lacks, and then the model's own
    buttons. In each, 0 is none, 1 is that and 2 its opposite. `action_names` lists the parts.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        session: Session | str,
        server: str | None = None,
        *,
        chunk_count: int | None = None,
        judge: Judge | None = None,
        render_mode: str | None = None,
        **connection: Any,
    ) -> None:
        """Episodes start after `chunk_count` chunks, by default all. `connection` goes to Client."""
        if render_mode is not None and str(render_mode) not in self.metadata["render_modes"]:
            raise arguments.wrong("render_mode", "'rgb_array' or None", render_mode)
        if unknown := connection.keys() - inspect.signature(Client).parameters.keys():
            raise InputError(f"the environment has no option {min(unknown)!r}; settings belong to its session")
        self._judge = arguments.callback("judge", judge, "frames", "state")
        self._client = Client(server, **connection)
        self._parent = parent = self._client.get_session(session)
        self._chunk_count = parent.chunk_count if chunk_count is None else arguments.count("chunk_count", chunk_count)
        self._episode = contextlib.ExitStack()
        self._stream: Stream | None = None
        self._seen: Pixels | None = None
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": 1 / parent.settings.chunk_seconds}
        if not (model := next((one for one in self._client.list_models() if one.name == parent.model), None)):
            raise NotFoundError(
                f"the server does not offer {parent.model}, which made {parent.name}", "MODEL_NOT_FOUND"
            )
        axes = [axis for axis in _CHOICES if axis in model.controls.axes]
        self.action_names = (*axes, *(button.name for button in model.buttons))
        self._sizes = [_CHOICES.get(name, 2) for name in self.action_names]
        self.action_space = spaces.MultiDiscrete(self._sizes)
        self.observation_space = spaces.Box(0, 255, (parent.delivery.height, parent.delivery.width, 3), np.uint8)

    @property
    def stream(self) -> Stream:
        """The episode's stream, through which a program can send events and talk to characters."""
        if self._stream is None:
            raise gymnasium.error.ResetNeeded("call reset before the first step")
        return self._stream

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Pixels, dict[str, Any]]:
        super().reset(seed=None if seed is None else arguments.count("seed", seed, most=math.inf))
        self._end_episode()
        noise = int(self.np_random.integers(2**31))
        fork = self._client.fork_session(
            self._parent, self._chunk_count, mode="stepped", lossless=True, sound=False, seed=noise
        )
        self._episode.callback(self._delete, fork)
        self._stream = self._episode.enter_context(self._client.play(fork, from_frame=max(0, fork.frame_count - 1)))
        if not fork.chunk_count:  # There is nothing to see before a first chunk.
            self._stream.send_steps()
        *_, last = self._stream.frames()
        self._seen = last.pixels
        return last.pixels.copy(), _info(self._client.get_world_state(fork))

    def step(self, action: NDArray[np.int64]) -> tuple[Pixels, float, bool, bool, dict[str, Any]]:
        stream = self.stream
        wanted = f"{len(self._sizes)} whole numbers below {self._sizes}"
        choices = [arguments.count("each part of an action", one) for one in arguments.items("action", wanted, action)]
        if not self.action_space.contains(np.array(choices)):
            raise arguments.wrong("action", wanted, action)
        signs = {name: _SIGNS[choice] for name, choice in zip(self.action_names, choices, strict=True) if choice}
        forward, lateral, turn, tilt, jump = (signs.pop(axis, 0) for axis in _CHOICES)
        session, settings = stream.session, stream.session.settings
        yaw, pitch = turn * settings.yaw_speed, tilt * settings.pitch_speed
        chosen = Action(forward=forward, lateral=lateral, yaw=yaw, pitch=pitch, jump=bool(jump), buttons=tuple(signs))
        frames = stream.step(chosen)
        state, self._seen = self._client.get_world_state(session), frames[-1]
        reward, terminated = self._judge(frames, state) if self._judge else (0.0, False)
        truncated = session.max_seconds is not None and settings.span(state.chunk)[1] >= session.max_seconds - 1e-5
        return frames[-1].copy(), float(reward), bool(terminated), truncated, _info(state)

    def render(self) -> Any:
        return self._seen if self.render_mode else None

    def close(self) -> None:
        self._end_episode()
        self._client.close()

    def _end_episode(self) -> None:
        self._stream = None
        self._episode.close()

    def _delete(self, fork: Session) -> None:
        with contextlib.suppress(NotFoundError):
            self._client.delete_session(fork)


def _info(state: WorldState) -> dict[str, Any]:
    return {"chunk": state.chunk, "pose": vars(state.pose), "prompt": state.prompt}


gymnasium.register(ENVIRONMENT_ID, f"{__name__}:{WorldEnv.__name__}")
