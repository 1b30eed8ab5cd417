// Records while a button is held. A whole recording is a story input, so it survives a reconnect and counts once.

const MOST_SECONDS = 55; // The server takes 60, and a busy page stops late.
const LEAST_SECONDS = 0.25;

// Returns a recording in the browser's own format (Opus in WebM or Ogg, or AAC in MP4), or null for a mere tap.
// MediaRecorder starts sooner than an audio graph, which on a busy machine often loses the first word.
export async function record(released: Promise<unknown>, onStart: () => void, onLimit: (seconds: number) => void) {
  const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  try {
    const recorder = new MediaRecorder(stream);
    const began = performance.now();
    const recorded = new Promise<Blob>((resolve) =>
      recorder.addEventListener("dataavailable", ({ data }) => resolve(data)),
    );
    recorder.start();
    onStart();
    // It ends by itself if the microphone is unplugged.
    const limit = new Promise((resolve) => setTimeout(resolve, MOST_SECONDS * 1000, "limit"));
    if ((await Promise.race([released, recorded, limit])) === "limit") onLimit(MOST_SECONDS);
    recorder.stop();
    if (performance.now() - began < LEAST_SECONDS * 1000) return null;
    const file = await recorded;
    return file.size ? file : null;
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}
