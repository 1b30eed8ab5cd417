// Text reaches the page only as text nodes, so that it needs no exception to a content policy.

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<Omit<HTMLElementTagNameMap[Tag], "part">> & { part?: string } = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...children);
  return made;
}

/** A content policy forbids a style element, and allows this. */
export function styleSheet(text: string): CSSStyleSheet {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(text);
  return sheet;
}

export function contextOf(canvas: HTMLCanvasElement | OffscreenCanvas, settings?: CanvasRenderingContext2DSettings) {
  const context = (canvas as HTMLCanvasElement).getContext("2d", settings);
  if (!context) throw new Error("this browser cannot draw on a canvas");
  return context;
}

/** Give the canvas this picture and its size, and free the picture. */
export function draw(canvas: HTMLCanvasElement, picture: VideoFrame | ImageBitmap): void {
  const [width, height] =
    "width" in picture ? [picture.width, picture.height] : [picture.displayWidth, picture.displayHeight];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  contextOf(canvas).drawImage(picture, 0, 0);
  picture.close();
}

export function everyAnimationFrame(signal: AbortSignal, act: () => void): void {
  const loop = () => {
    if (signal.aborted) return;
    requestAnimationFrame(loop);
    act();
  };
  requestAnimationFrame(loop);
}
