// What the gallery needs is asked for until it comes.

const FIRST_PAUSE_SECONDS = 0.5;
const LONGEST_PAUSE_SECONDS = 5;

/** Return the result of `work`, trying again after each failure. `failed` is told of it, and may throw to give up. */
export async function keepTrying<Result>(
  work: () => Promise<Result>,
  failed: (error: unknown) => unknown,
): Promise<Result> {
  for (let pause = FIRST_PAUSE_SECONDS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_SECONDS)) {
    try {
      return await work();
    } catch (error) {
      await failed(error);
      await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    }
  }
}
