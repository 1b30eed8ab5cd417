// How long a world's chunks are, by the geometry in its settings. The first chunk may be shorter than the others.

export const chunkSeconds = ({ chunkLength, geometry, fps }) => (chunkLength * geometry.framesPerLatent) / fps;

export const secondsOf = (chunks, { chunkLength, geometry, fps }) =>
  Math.max(0, geometry.firstLatentFrames + geometry.framesPerLatent * (chunks * chunkLength - 1)) / fps;
