"""The video that clients get: its size and rate, and which frames and sound each chunk gives."""

from dataclasses import dataclass

from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

SAMPLE_RATE = 48_000
PACKET_SAMPLES = 960
MIN_SIDE = 16


@dataclass(frozen=True)
class VideoFormat:
    """The size and the rate of a video. 0 stands for what is generated."""

    width: int = 0
    height: int = 0
    fps: int = 0

    def filled(self, settings: Settings) -> "VideoFormat":
        return VideoFormat(self.width or settings.width, self.height or settings.height, self.fps or settings.fps)

    def check(self, settings: Settings) -> None:
        short, long = sorted((self.width, self.height))
        fits = MIN_SIDE <= short <= LARGEST.height and long <= LARGEST.width and short % 2 == long % 2 == 0
        if not fits and (self.width, self.height) not in ((0, 0), (settings.width, settings.height)):
            raise InputError(
                f"the delivered size must be even, from {MIN_SIDE}x{MIN_SIDE} to {LARGEST.width}x{LARGEST.height} "
                f"either way round, not {self.width}x{self.height}"
            )
        least = -(-settings.fps // settings.geometry.frames_per_latent)  # so that no latent frame goes unseen
        if self.fps not in (0, settings.fps) and not least <= self.fps <= LARGEST.fps:
            raise InputError(
                f"the delivered rate must be the generated {settings.fps} frames a second, or at least {least} and "
                f"at most {LARGEST.fps}, not {self.fps}"
            )


LARGEST = VideoFormat(1280, 720, 24)


@dataclass(frozen=True)
class FrameClock:
    """Counts delivered frames. Each is due as soon as the generated frames on both sides of it exist."""

    settings: Settings
    fps: int

    def delivered(self, generated: int) -> int:
        """The number of delivered frames that so many generated ones give."""
        return (generated - 1) * self.fps // self.settings.fps + 1 if generated else 0

    def source(self, frame: int) -> int:
        """The last generated frame that a delivered frame needs."""
        return -(-frame * self.settings.fps // self.fps)

    def progress(self, frame: int) -> tuple[int, float]:
        """The latent frame that a delivered frame belongs to, and the share of its motion that the frame shows."""
        geometry = self.settings.geometry
        latent = geometry.latent_of(self.source(frame))
        to_go = geometry.frames(latent + 1) - 1 - frame * self.settings.fps / self.fps
        return latent, 1 - to_go / geometry.frames_per_latent

    def first_frame(self, chunk: int) -> int:
        return self.delivered(self.settings.first_frame(chunk))

    def frames_before(self, latent_frame: int) -> int:
        return self.delivered(self.settings.geometry.frames(latent_frame))

    def chunk_of(self, frame: int) -> int:
        return self.settings.chunk_of(self.source(frame))

    def sound_packets(self, frame: int) -> range:
        """The sound packets that travel with a frame: all that are complete by its end, as far as actions are known."""
        return range(self._packets_before(frame), self._packets_before(frame + 1))

    def _packets_before(self, frame: int) -> int:
        known = (self.source(frame - 1) + 1) * SAMPLE_RATE // self.settings.fps if frame else 0
        return min(known, frame * SAMPLE_RATE // self.fps) // PACKET_SAMPLES
