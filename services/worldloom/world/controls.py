"""The keys that a player can hold, and which controls a model takes."""

from dataclasses import dataclass

from worldloom.world.action import Action, Perspective
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

# Each key's axis and direction.
KEYS = {
    "forward": ("forward", 1),
    "back": ("forward", -1),
    "right": ("lateral", 1),
    "left": ("lateral", -1),
    "look_up": ("pitch", 1),
    "look_down": ("pitch", -1),
    "look_right": ("yaw", 1),
    "look_left": ("yaw", -1),
    "jump": ("jump", 1),
}
AXES = ("forward", "lateral", "pitch", "yaw", "jump")


@dataclass(frozen=True)
class Button:
    """A control that only one model has, such as a dash."""

    name: str  # a lower-case word, as programs and job files write it
    label: str  # as the page shows it
    key: str = ""  # the keyboard key that the page gives it, as a KeyboardEvent.code such as "KeyE"


@dataclass(frozen=True)
class ControlSpec:
    """The controls that a model takes."""

    axes: tuple[str, ...] = AXES
    perspectives: tuple[Perspective, ...] = ("fps", "tps")
    buttons: tuple[Button, ...] = ()
    quantised_look: bool = False  # it turns only by whole multiples (-1, 0, 1) of its speeds
    max_pitch: float = 90.0  # degrees that it can look up or down

    def check(self, action: Action) -> None:
        """Refuse, by name, a control that the model does not have."""
        known = [*self.axes, *(button.name for button in self.buttons)]
        for name in (*(axis for axis in AXES if getattr(action, axis)), *action.buttons):
            if name not in known or (name in AXES and name in action.buttons):
                raise InputError(f"this model has no control {quoted(name)}; it has {', '.join(known)}")
        if action.perspective not in self.perspectives:
            raise InputError(f"this model has no perspective {action.perspective!r}; use {self.perspectives[0]!r}")
