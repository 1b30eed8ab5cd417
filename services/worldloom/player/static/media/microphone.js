// Records while a button is held. A whole recording is a story input, so it survives a reconnect and counts once.

const MOST_SECONDS = 30, LEAST_SECONDS = 0.25;

export async function record(released, onStart) {
  const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }), context = new AudioContext(), blocks = [];
  try {
    await context.audioWorklet.addModule("/static/media/capture.js");
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data }) => blocks.push(Int16Array.from(data, (x) => 32767 * Math.max(-1, Math.min(1, x))));
    context.createMediaStreamSource(stream).connect(capture).connect(context.destination);
    onStart();
    await Promise.race([released, new Promise((resolve) => setTimeout(resolve, MOST_SECONDS * 1000))]);
  } finally {
    for (const track of stream.getTracks()) track.stop();
    context.close();
  }
  const size = blocks.reduce((size, block) => size + block.byteLength, 0), rate = context.sampleRate;
  if (size < 2 * rate * LEAST_SECONDS) return null;
  const format = [Uint32Array.of(16), Uint16Array.of(1, 1), Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16)];
  const file = new Blob(["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", ...format, "data", Uint32Array.of(size), ...blocks]);
  return new Uint8Array(await file.arrayBuffer());
}
