"""A model family with no weights: glide over endless hills that are painted from your start image.

Arithmetic stands where a real family has networks, and everything around it is as a real one would have it. A latent
frame is simply the picture at half size. Start reading at `Glider`, at the end of the file.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, grid_sample, interpolate

from worldloom.families import base
from worldloom.stage_options import StageOptions
from worldloom.world.action import Action
from worldloom.world.controls import Button, ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.geometry import Geometry
from worldloom.world.prompt import PromptTemplate
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

# The words that the model knows: the light's red, green and blue, then how much haze and how much snow there is.
WEATHERS = {
    "day": (1.0, 1.0, 1.0, 1.0, 0.0),
    "sunset": (1.1, 0.65, 0.5, 1.0, 0.0),
    "night": (0.14, 0.18, 0.36, 1.0, 0.0),
    "fog": (0.85, 0.85, 0.85, 5.0, 0.0),
    "snow": (0.9, 0.95, 1.05, 2.5, 1.0),
}
TEMPLATE = PromptTemplate(scene="Below:", event="Now:")
FLARE_CHUNKS = 8  # how long a flare burns


@dataclass(frozen=True)
class Camera:
    """Where the glider is. It is the family's memory: stored with each chunk, and handed back in a restore."""

    x: float
    z: float
    heading: float  # radians, to the right
    tilt: float  # radians, up

    def moved(self, action: Action) -> "Camera":
        heading = self.heading + math.radians(action.yaw)
        x = self.x + action.forward * math.sin(heading) + action.lateral * math.cos(heading)
        z = self.z + action.forward * math.cos(heading) - action.lateral * math.sin(heading)
        return Camera(x, z, heading, max(-0.5, min(0.5, self.tilt + math.radians(action.pitch))))


def hills(x: Tensor, z: Tensor, image: Tensor) -> Tensor:
    """The height of the ground. The image's mean colour shifts the waves, so every picture has hills of its own."""
    a, b, c = 40 * image.mean((1, 2))
    return 4 * torch.sin(x / 17 + a) * torch.sin(z / 13 + b) + 1.5 * torch.sin(x / 6 + 2 * torch.sin(z / 9 + c))


def landscape(camera: Camera, image: Tensor, haze: Tensor) -> Tensor:
    """Draw the view, in the image's size. Its lower half is laid over the ground, and its top becomes the sky."""
    _, rows, columns = image.shape
    depth = torch.logspace(0.3, 2.2, 256).to(image)
    across = torch.linspace(-0.8, 0.8, columns).to(image)[:, None]
    x = camera.x + depth * (math.sin(camera.heading) + across * math.cos(camera.heading))  # (column, depth)
    z = camera.z + depth * (math.cos(camera.heading) - across * math.sin(camera.heading))
    height = hills(x, z, image)
    eye = hills(*torch.tensor([camera.x, camera.z]).to(image), image) / 2 + 7

    places = torch.stack([x / 40, z / 25], -1)[None]
    paint = grid_sample(image[None, :, rows // 2 :], places, padding_mode="reflection", align_corners=False)[0]
    sunlit = paint * (1 + 0.9 * (height - hills(x + 1, z + 0.5, image)))
    zenith = image[:, : rows // 4].mean((1, 2), keepdim=True)
    horizon = zenith.lerp(torch.ones_like(zenith), 0.55)
    ground = horizon.lerp(sunlit, torch.exp(-haze * (depth / 110) ** 1.5))

    # Each pixel's ray ends at the first depth where the ground has risen as steeply as the ray does.
    rays = torch.linspace(0.8, -0.8, rows).to(image) * rows / columns + math.tan(camera.tilt) - 0.1
    skyline = ((height - eye) / depth).cummax(1).values
    hit = torch.searchsorted(skyline, rays.repeat(columns, 1))
    seen = ground.gather(2, hit.clamp(max=len(depth) - 1).expand(3, -1, -1))
    sky = horizon.lerp(zenith, (3 * rays / haze).clamp(0, 1))
    return torch.where(hit < len(depth), seen, sky).transpose(1, 2)


def flare(number: int, age: int, picture: Tensor) -> Tensor:
    """The light of a flare that was fired in chunk `number`. It climbs, sways and burns out."""
    _, rows, columns = picture.shape
    burnt = age / FLARE_CHUNKS
    down = torch.linspace(0, 1, rows).to(picture)[:, None] - (0.2 + 0.7 * (1 - burnt) ** 2)
    right = torch.linspace(0, 1, columns).to(picture) - (0.5 + 0.2 * burnt * math.sin(number))
    glow = (1 - burnt) / (1 + 1500 * (down**2 + (right * columns / rows) ** 2))
    return torch.tensor([3.0, 1.0, 0.5]).to(picture)[:, None, None] * (glow + 0.04 * (1 - burnt) * picture)


class GliderEncoder(base.Encoder):
    """Reads the weather from a prompt, and shrinks a start image to the size of a latent frame."""

    def encode_text(self, text: str) -> Tensor:
        return torch.tensor(WEATHERS[self.weather(text)])

    def weather(self, text: str) -> str:
        scene, _, event = text.rpartition(TEMPLATE.event)
        known = re.search(rf"\b({'|'.join(WEATHERS)})", f"{event} {scene}".lower())  # An event overrules the scene.
        return known[1] if known else "day"

    def encode_image(self, image: Tensor, settings: Settings) -> Iterable[tuple[Tensor, ...]]:
        yield (adaptive_avg_pool2d(image / 2 + 0.5, settings.grid),)


class GliderRollout(base.Rollout):
    """One flight. It owns the camera and a rolling window of the latest chunks, as a real model owns its KV cache."""

    def __init__(self, settings: Settings) -> None:
        self.camera = Camera(0.0, 0.0, 0.0, 0.0)
        self.window: deque[base.FinishedChunk] = deque(maxlen=settings.memory_budget)

    def generate(self, chunk: base.ChunkConditions, noise: base.Noise) -> base.Generated:
        (image,), (action,) = chunk.image, chunk.actions
        if chunk.number == 0:
            return base.Generated(image[:, None], self.camera)
        camera = self.camera.moved(action)
        recent = [*(past.inputs for past in self.window), chunk]

        weather = torch.stack([inputs.text for inputs in recent[-4:]]).mean(0)  # so that a change fades in
        view = landscape(camera, image, haze=weather[3].clamp(min=1))
        picture = (view + 0.6 * weather[4] * (noise(0)[0] > 2.2)) * weather[:3, None, None]
        picture += 0.004 * noise(1)[:, 0]  # film grain, which differs from seed to seed
        for inputs in recent:
            if "flare" in inputs.actions[0].buttons and (age := chunk.number - inputs.number) < FLARE_CHUNKS:
                picture += flare(inputs.number, age, view)

        # The eye adapts to the brightness of everything in the window.
        brightness = torch.stack([past.latents for past in self.window]).mean()
        picture *= 1.2 - 0.4 * brightness
        return base.Generated(image.lerp(picture.clamp(0, 1), min(1, chunk.number / 4))[:, None], camera)

    def remember(self, chunks: Sequence[base.FinishedChunk], memory: Camera | None) -> None:
        self.window.extend(chunks)
        self.camera = memory or self.camera


class GliderDenoiser(base.Denoiser):
    """Opens a rollout for each world. A real family's weights would live here."""

    def open(self, settings: Settings, negative_text: Tensor | None, endless: bool) -> GliderRollout:
        return GliderRollout(settings)


class GliderStream(base.DecoderStream):
    """Enlarges each latent frame and blends into it from the one before, which is this decoder's only state."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.last: Tensor | None = None

    def decode(self, latent: Tensor) -> Tensor:
        size, count = (self.settings.height, self.settings.width), self.settings.geometry.frames_per_latent
        picture = 2 * interpolate(latent.reshape(1, 3, *self.settings.grid), size, mode="bilinear")[0] - 1
        before, self.last = self.last, picture
        frames = [picture] if before is None else [before.lerp(picture, (n + 1) / count) for n in range(count)]
        return torch.stack(frames, 1)


class GliderDecoder(base.Decoder):
    """Opens a stream for each world."""

    def open(self, settings: Settings) -> GliderStream:
        return GliderStream(settings)


DEFAULTS = Settings(
    variant="default",
    height=168,
    width=288,
    chunk_length=1,  # so a chunk is three frames, and the keys are read eight times a second
    fps=24,
    yaw_speed=3.0,
    pitch_speed=2.0,
    memory_budget=8,  # the length of the rolling window
    geometry=Geometry(frames_per_latent=3, first_latent_frames=1, latent_stride=2, size_multiple=24),
)
CHOICES = {"variant", "height", "width", "fps", "yaw_speed", "pitch_speed", "seed", "memory_budget"}
FIXED = frozenset(field.name for field in fields(Settings)) - CHOICES


class Glider(base.Family):
    """The family that the entry point names. Its spec is all that the router, the SDK and the page know of it."""

    name = "glider"
    memory_type = Camera
    cpu_threads = 1
    spec = ModelSpec(
        name="glider",
        description="glider flies over hills that are painted from your picture. It knows sunset, night, fog and snow.",
        # Change the fingerprint whenever the same inputs would give other frames.
        variants={"default": Variant(DEFAULTS, FIXED, fingerprint="glider-1")},
        controls=ControlSpec(
            axes=("forward", "lateral", "pitch", "yaw"),
            perspectives=("fps",),
            buttons=(Button("flare", label="Flare", key="KeyE"),),
        ),
        prompt_template=TEMPLATE,
        replay_latent_frames=1,  # A restored decoder needs the latent frame before.
        sound_by_default=True,
    )

    def shapes(self, settings: Settings) -> base.Shapes:
        return base.Shapes(text=(5,), image=((3, *settings.grid),), latents=(3, 1, *settings.grid))

    def plan_restore(self, settings: Settings, chunk: int, memory: Camera) -> base.NeededChunks:
        if not all(abs(number) < 1e9 for number in astuple(memory)):  # It may come from a user's file, and be NaN.
            raise InputError(f"no flight reaches {memory}")
        return base.NeededChunks(with_latents=range(max(0, chunk + 1 - settings.memory_budget), chunk + 1))

    def load_encoder(self, options: StageOptions, device: torch.device) -> GliderEncoder:
        return GliderEncoder()

    def load_denoiser(self, options: StageOptions, device: torch.device) -> GliderDenoiser:
        return GliderDenoiser()

    def load_decoder(self, options: StageOptions, device: torch.device) -> GliderDecoder:
        return GliderDecoder()
