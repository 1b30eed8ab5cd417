// Work that the element needs, and that no caller waits for.

import { AccessError, NotFoundError } from "../errors.js";

const FIRST_PAUSE_SECONDS = 0.5;
const LONGEST_PAUSE_SECONDS = 30;

/** Run `work` until it succeeds, `signal` is aborted, or the server says that another try is of no use. */
export async function persist(work: () => Promise<void>, signal: AbortSignal): Promise<void> {
  for (let pause = FIRST_PAUSE_SECONDS; !signal.aborted; pause = Math.min(2 * pause, LONGEST_PAUSE_SECONDS)) {
    try {
      return await work();
    } catch (error) {
      console.warn(error);
      if (error instanceof AccessError || error instanceof NotFoundError) return;
    }
    await new Promise((wake) => setTimeout(wake, pause * 1000));
  }
}
