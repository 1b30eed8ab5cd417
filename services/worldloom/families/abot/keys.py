"""Actions as the eight keys that ABot-World was trained on."""

from worldloom.world.action import Action

# In the model's order: each key's axis, and its direction along that.
KEYS = {
    "w": ("forward", 1),
    "a": ("lateral", -1),
    "s": ("forward", -1),
    "d": ("lateral", 1),
    "i": ("pitch", 1),
    "j": ("yaw", -1),
    "k": ("pitch", -1),
    "l": ("yaw", 1),
}


def key_row(action: Action) -> list[float]:
    """One bit for each key. A turn of any angle is a press, because the model has one speed.

    An axis cannot say that two opposite keys are both down. Reference vectors can, and name those keys as buttons.
    """
    return [float(getattr(action, axis) * way > 0 or key in action.buttons) for key, (axis, way) in KEYS.items()]
