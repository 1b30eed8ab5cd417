// Pictures on their way to the server, and the small ones that this browser keeps of its worlds.

const MOST_BYTES = 4 * 2 ** 20, MOST_FILE_BYTES = 64 * 2 ** 20, LONGEST_SIDE = 2048, THUMBNAIL_SIDE = 256;

function scaled(source, side) {
  const scale = Math.min(1, side / Math.max(source.width, source.height)), canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [source.width, source.height].map((length) => Math.max(1, Math.round(length * scale)));
  Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(source, 0, 0, canvas.width, canvas.height);
  return canvas;
}

// Gives its bytes, and a URL to show it by. A large one, or one in a format that only the browser reads, is saved again.
export async function readPicture(file) {
  if (file.size > MOST_FILE_BYTES) throw new Error("the file is larger than 64 MiB; scale it down");
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("this file is damaged, or is not a picture that this browser reads; use a JPEG, PNG or WebP file");
  });
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 4).arrayBuffer()));
  const fits = file.size <= MOST_BYTES && Math.max(bitmap.width, bitmap.height) <= LONGEST_SIDE;
  if (!(fits && /^(\xff\xd8\xff|\x89PNG|RIFF)/.test(start))) {
    file = await new Promise((resolve) => scaled(bitmap, LONGEST_SIDE).toBlob(resolve, "image/jpeg", 0.92));
  }
  return { bytes: new Uint8Array(await file.arrayBuffer()), url: URL.createObjectURL(file), bitmap };
}

export const thumbnail = (source) => scaled(source, THUMBNAIL_SIDE).toDataURL("image/jpeg", 0.85);
