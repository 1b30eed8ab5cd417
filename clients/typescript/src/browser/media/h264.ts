// Decodes the API's video packets with WebCodecs.

import type { VideoPacket } from "../../gen/worldloom/v1/play_pb.js";
import { secondsIn } from "./geometry.js";

/** The codec's name comes from the key frame's sequence parameter set, which is NAL unit type 7. */
export function openDecoder({ data }: VideoPacket, handlers: VideoDecoderInit): VideoDecoder {
  const start = data.findIndex((byte, at) => (byte & 31) === 7 && data[at - 1] === 1 && !data[at - 2] && !data[at - 3]);
  const profile = Array.from(data.subarray(start + 1, start + 4), (byte) => byte.toString(16).padStart(2, "0"));
  const decoder = new VideoDecoder(handlers);
  decoder.configure({ codec: `avc1.${profile.join("")}`, optimizeForLatency: true });
  return decoder;
}

export function decode(decoder: VideoDecoder, { keyFrame, timestamp, data }: VideoPacket): void {
  const type = keyFrame ? "key" : "delta";
  decoder.decode(new EncodedVideoChunk({ type, timestamp: Math.round(secondsIn(timestamp) * 1e6), data }));
}
