"""The sentences that tell a video model that something is over, and which weather holds.

A text encoder makes little of a negation, so the end of a weather is followed by the weather that comes back.
"""

from collections.abc import Sequence

from worldloom.world.baseline import Ending, Overlay

_OVER = {
    "day": "The fair spell is over.",
    "sunset": "The glow has faded from the sky.",
    "night": "The night has ended.",
    "fog": "The fog has lifted.",
    "rain": "The rain has stopped.",
    "snow": "The snow has stopped.",
}
_HOLDS = {"day": "clear daylight", "fog": "foggy", "rain": "raining", "snow": "snowing"}


def holds(weather: str) -> str:
    return f"It is {_HOLDS.get(weather, weather)}."


def returns(weather: str) -> str:
    """The weather is empty if it is known only to the model, which saw the shot's image."""
    return f"It is {_HOLDS.get(weather, weather)} again." if weather else "The weather is as it was before."


def ended(endings: Sequence[Ending], weather: str) -> tuple[str, ...]:
    """What has ended, in a world that has this weather without it."""
    return tuple(dict.fromkeys(filter(None, (_over(ending.overlay, weather) for ending in endings))))


def _over(overlay: Overlay, weather: str) -> str:
    if overlay.weather != weather and overlay.weather in _OVER:
        return _OVER[overlay.weather]
    return "" if overlay.reference else f'The earlier event, "{overlay.quote}", has ended and left no trace.'
