// Sizes and lengths of a world's video, by the geometry in its settings. The first chunk may be shorter than the others.

import type { Duration } from "@bufbuild/protobuf/wkt";
import type { Session } from "../../gen/worldloom/v1/session_pb.js";

export const secondsIn = (duration?: Duration) => (duration ? Number(duration.seconds) + duration.nanos / 1e9 : 0);

/** The server sets every one of these. The defaults only satisfy the types. */
export function geometryOf({ settings, delivery }: Session) {
  const { width = 1, height = 1, fps = 1, chunkLength = 1, yawSpeed = 0, pitchSpeed = 0, geometry } = settings ?? {};
  const { framesPerLatent = 1, firstLatentFrames = 1 } = geometry ?? {};
  const latentSeconds = framesPerLatent / fps;
  return {
    generated: { width, height },
    delivered: { width: delivery?.width || width, height: delivery?.height || height, fps: delivery?.fps || fps },
    /** Degrees that a held key turns in a latent frame. */
    turn: { yaw: yawSpeed, pitch: pitchSpeed },
    latentSeconds,
    chunkSeconds: chunkLength * latentSeconds,
    secondsOf: (chunks: number) => Math.max(0, firstLatentFrames + framesPerLatent * (chunks * chunkLength - 1)) / fps,
  };
}
