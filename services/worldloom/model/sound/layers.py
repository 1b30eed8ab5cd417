"""The layers that sound is mixed from. Each has bands of noise and one partial, which the network shapes."""

from dataclasses import dataclass

BODY = "body"  # the sound of the layers that actions set off


@dataclass(frozen=True)
class Layer:
    """One voice of the mix, with the rhythm and the pitch of its pulses."""

    name: str
    sound: str  # one of SOUNDS, or BODY
    period: float = 1.0  # mean seconds from one pulse to the next
    jitter: float = 1.0  # share of the period in which a pulse may fall
    pitch: tuple[float, float] = (100, 100)  # each pulse's partial starts between these, in hertz
    glide: float = 0.0  # share of that pitch gained in a second
    warble: float = 0.0  # share of it that swings at WARBLE_RATE


WARBLE_RATE = 7.0
LAYERS = (
    Layer("wash", "rain"),
    Layer("patter", "rain", 0.025, pitch=(2500, 7000)),
    Layer("splashes", "rain", 0.07, pitch=(1500, 4000)),
    Layer("drips", "rain", 0.37, pitch=(900, 2200), glide=7),
    Layer("thunder", "rain", 14, jitter=0.6),
    Layer("gusts", "wind"),
    Layer("hush", "night"),
    Layer("near cricket", "night", 0.52, jitter=0.15, pitch=(4250, 4330), glide=-0.2),
    Layer("far cricket", "night", 0.81, jitter=0.35, pitch=(4850, 4980), glide=-0.2),
    Layer("owl", "night", 11, jitter=0.8, pitch=(350, 410), glide=-0.06),
    Layer("flow", "water"),
    Layer("small bubbles", "water", 0.045, pitch=(800, 2400), glide=10),
    Layer("large bubbles", "water", 0.11, pitch=(330, 900), glide=7),
    Layer("roar", "fire"),
    Layer("crackles", "fire", 0.04, pitch=(2500, 8000)),
    Layer("pops", "fire", 0.43, pitch=(600, 2200)),
    Layer("cold wind", "snow"),
    Layer("leaves", "day"),
    Layer("near bird", "day", 3.1, jitter=0.7, pitch=(2700, 3900), glide=-0.2, warble=0.16),
    Layer("far bird", "day", 4.7, jitter=0.8, pitch=(1900, 2700), glide=0.25, warble=-0.05),
    Layer("step", BODY, pitch=(85, 115), glide=-2),
    Layer("take-off", BODY, pitch=(130, 150), glide=5),
    Layer("landing", BODY, pitch=(70, 85), glide=-1.5),
)
