"""A range of a world's frames as an MP4 file."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path

from worldloom import v1
from worldloom.contract.messages import Frames
from worldloom.journal.types import Chunk, World
from worldloom.media.marking import Provenance, SigningError, VideoSigner
from worldloom.media.mp4 import Mp4Muxer
from worldloom.router import limits, to_proto
from worldloom.router.budgets import WAIT_SECONDS, Budgets
from worldloom.router.errors import Reason, RpcError
from worldloom.router.stream.playback import WorldReader
from worldloom.router.waiting import finish
from worldloom.world.clock import PACKET_SAMPLES, SAMPLE_RATE

PIECE_BYTES = 2**20


async def export_video(
    world: World, request: v1.ExportVideoRequest, reader: WorldReader, budgets: Budgets, signer: VideoSigner | None
) -> AsyncGenerator[v1.ExportVideoResponse, None]:
    """Progress comes first and the bytes after it, since a file that any player can seek in starts with its index."""
    video, clock, sound = world.start.video, world.start.clock, world.start.sound
    frames = world.frames
    start, end = request.start_frame, request.end_frame if request.HasField("end_frame") else frames
    if not 0 <= start < end <= frames:
        raise RpcError(Reason.OUT_OF_RANGE, f"the session has {frames} frames, so {start} to {end} cannot be exported")
    world.check_unflagged(clock.chunk_of(end - 1) + 1)
    codec = limits.choice("codec", to_proto.CODECS, request.codec) or "h264"
    bitrate = limits.bitrate(request.bitrate) if request.bitrate else None
    if end > world.final_frames:
        world = await reader.journal.worlds.finalise(world)
    position = start
    provenance = Provenance(world.start.model, world.start.settings.variant, world.start.fingerprint)
    skipped_samples = start * SAMPLE_RATE // clock.fps - clock.sound_packets(start).start * PACKET_SAMPLES

    def add(_: Chunk, batch: Frames) -> None:
        nonlocal position
        for packet in batch.packets:
            if packet.frame < end:
                muxer.add(packet.data, packet.key_frame)
                for data in packet.sound:
                    muxer.add_sound(data)
                position = packet.frame + 1

    with tempfile.TemporaryDirectory(prefix="worldloom-export-") as folder:
        path = Path(folder, "video.mp4")
        async with budgets.replays.hold((world.tenant,), timeout=WAIT_SECONDS):
            with (
                reader.playback(world, codec) as playback,
                Mp4Muxer(path, video.width, video.height, video.fps, provenance, sound, skipped_samples) as muxer,
            ):
                while position < end:
                    await playback.play_chunk(position, add, bitrate=bitrate)
                    yield v1.ExportVideoResponse(frames_done=position - start, frame_count=end - start)
                # Moving the index to the front rewrites the file, which must not hold up live worlds.
                await finish(asyncio.to_thread(muxer.close))
            if signer:
                try:
                    await finish(asyncio.to_thread(signer.sign, path, provenance))
                except SigningError as error:
                    raise RpcError(Reason.INTERNAL, str(error)) from error
        with path.open("rb") as file:
            while piece := await asyncio.to_thread(file.read, PIECE_BYTES):
                yield v1.ExportVideoResponse(data=piece, frames_done=end - start, frame_count=end - start)
