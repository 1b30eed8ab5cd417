"""How a model's latent frames map to video frames and to pixels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    """The shape of one model's video. A world keeps it for life, so its frames can be counted with no model at hand."""

    frames_per_latent: int  # video frames that a latent frame decodes to
    first_latent_frames: int  # the same for latent frame 0, which is the start image
    latent_stride: int  # pixels along one side of a latent's cell
    size_multiple: int  # of the height and the width
    chunk_multiple: int = 1  # of chunk_length

    def frames(self, latent_frames: int) -> int:
        """The number of video frames that a world's first so many latent frames decode to."""
        return max(0, self.first_latent_frames + self.frames_per_latent * (latent_frames - 1))

    def latent_of(self, frame: int) -> int:
        """The latent frame that this video frame is decoded from."""
        return 1 + (frame - self.first_latent_frames) // self.frames_per_latent


# The geometry of the Wan 2.1 VAE. Every world that was stored in format 1 or 2 has it.
WAN_GEOMETRY = Geometry(frames_per_latent=4, first_latent_frames=1, latent_stride=8, size_multiple=64, chunk_multiple=2)
