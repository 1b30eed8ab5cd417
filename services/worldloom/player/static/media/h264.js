// Decodes the API's video packets with WebCodecs, and draws them.

export function openDecoder(keyFrame, output, error) {
  const data = keyFrame.data;
  const start = data.findIndex((byte, at) => (byte & 31) === 7 && data[at - 1] === 1 && !data[at - 2] && !data[at - 3]);
  const profile = Array.from(data.subarray(start + 1, start + 4), (byte) => byte.toString(16).padStart(2, "0"));
  const decoder = new VideoDecoder({ output, error });
  decoder.configure({ codec: `avc1.${profile.join("")}`, optimizeForLatency: true });
  return decoder;
}

export function decode(decoder, { keyFrame, timestamp, data }) {
  decoder.decode(new EncodedVideoChunk({ type: keyFrame ? "key" : "delta", timestamp: Math.round(timestamp * 1e6), data }));
}

export function draw(canvas, picture) {
  const { displayWidth: width, displayHeight: height } = picture;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
}

// Fetches one frame of a world's past through a stream of its own, and draws it if it is still `wanted` when it comes.
export function drawStill(api, name, token, frame, canvas, wanted) {
  return new Promise((resolve, reject) => {
    const onMessage = ({ video }) => {
      if (!video) return;
      stream.close();
      const decoder = openDecoder(video, (picture) => (wanted() ? draw(canvas, picture) : picture.close()), reject);
      decode(decoder, video);
      decoder.flush().then(() => resolve(decoder.close()), reject);
    };
    const attach = { name, role: "ROLE_SPECTATOR", fromFrame: frame, sendsFrameAcks: true };
    const stream = api.stream("Play", { attach }, { token, onMessage, onEnd: reject });
  });
}
