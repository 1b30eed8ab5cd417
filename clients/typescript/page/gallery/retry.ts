// What the gallery needs is asked for until it comes.

const RETRY_SECONDS = 3;

/** Return the result of `work`, trying again after each failure. `failed` is told of it, and may throw to give up. */
export async function persist<Result>(
  work: () => Promise<Result>,
  failed: (error: unknown) => unknown,
): Promise<Result> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      await failed(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_SECONDS * 1000));
    }
  }
}
