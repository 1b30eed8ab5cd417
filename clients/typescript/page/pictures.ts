// Pictures on their way to the server.

import { contextOf } from "../src/browser/dom.js";

const MOST_BYTES = 4 * 2 ** 20;
const MOST_FILE_BYTES = 64 * 2 ** 20;
const LONGEST_SIDE = 2048;
const MOST_HEIC_BYTES = 8 * 2 ** 20 - 2 ** 16; // the gateway's limit on a message, less room for the rest of one
const SERVER_READS = /^(\xff\xd8\xff|\x89PNG|RIFF|GIF8|BM|....ftypavi[fs])/s;
const HEIC = /^....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)/s;

type Drawable = HTMLCanvasElement | ImageBitmap;

export interface Picture {
  /** What to send. */
  file: Blob;
  /** What to show. */
  url: string;
}

// Transparent parts become white, as they do on the server.
function scaled(source: Drawable, side: number) {
  const scale = Math.min(1, side / Math.max(source.width, source.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(source.width * scale));
  canvas.height = Math.max(1, Math.round(source.height * scale));
  const context = Object.assign(contextOf(canvas), { imageSmoothingQuality: "high", fillStyle: "white" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(source, 0, 0, canvas.width, canvas.height);
  return canvas;
}

// Only Safari decodes HEIC. Elsewhere the server does, and this card is shown in the photo's place.
function standIn() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 320 });
  const context = contextOf(canvas);
  Object.assign(context, { fillStyle: "#39424e" }).fillRect(0, 0, 640, 320);
  Object.assign(context, { fillStyle: "white", font: "28px sans-serif", textAlign: "center" });
  context.fillText("A HEIC photo. It works, but has no preview.", 320, 168, 600);
  return canvas;
}

/** A large picture, or one in a format that only the browser reads, is saved again. */
export async function readPicture(file: Blob): Promise<Picture> {
  if (file.size > MOST_FILE_BYTES) throw new Error("the file is larger than 64 MiB; scale it down");
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 12).arrayBuffer()));
  const decoded = await createImageBitmap(file).catch(() => null);
  if (!decoded && !HEIC.test(start)) {
    throw new Error(
      "this file is damaged, or is not a picture that this browser reads; use a JPEG, PNG, WebP or HEIC file",
    );
  }
  if (!decoded && file.size > MOST_HEIC_BYTES) {
    throw new Error("this browser cannot scale a HEIC photo, and this one takes 8 MiB or more; export it as JPEG");
  }
  const bitmap = decoded ?? standIn();
  const shown = await new Promise<Blob | null>((resolve) =>
    scaled(bitmap, LONGEST_SIDE).toBlob(resolve, "image/jpeg", 0.92),
  );
  if (!shown) throw new Error("this browser cannot scale the picture");
  const fits = file.size <= MOST_BYTES && Math.max(bitmap.width, bitmap.height) <= LONGEST_SIDE;
  const sent = !decoded || (fits && SERVER_READS.test(start)) ? file : shown;
  return { file: sent, url: URL.createObjectURL(shown) };
}
