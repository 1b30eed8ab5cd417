/** The errors that a call or a stream can give. Browsers use this module too, so it imports nothing from Node. */

export interface ErrorDetails {
  reason?: string | undefined;
  retryAfter?: number | undefined;
  metadata?: Record<string, string> | undefined;
}

/** The server refused or did not answer. */
export class ApiError extends Error {
  override name = "ApiError";
  /** A stable name for the cause, such as "SESSION_NOT_FOUND". It is empty if the server gave none. */
  readonly reason: string;
  /** The seconds after which to try again, if that can help. */
  readonly retryAfter: number | undefined;
  readonly metadata: Record<string, string>;

  constructor(message: string, details: ErrorDetails = {}) {
    super(message);
    this.reason = details.reason ?? "";
    this.retryAfter = details.retryAfter;
    this.metadata = details.metadata ?? {};
  }
}

/** The request is wrong or out of range. */
export class InvalidRequestError extends ApiError {
  override name = "InvalidRequestError";
}

/** Moderation flagged the input, or a frame. */
export class ModerationError extends InvalidRequestError {
  override name = "ModerationError";

  /** The moderation endpoint's names for what it found. A refusal on a stream does not list them. */
  get categories(): string[] {
    return this.metadata.categories?.split(",").filter(Boolean) ?? [];
  }
}

/** There is no such session, model or worker for this tenant. */
export class NotFoundError extends ApiError {
  override name = "NotFoundError";
}

/** The key or token is missing, has expired, or does not allow this. */
export class AccessError extends ApiError {
  override name = "AccessError";
}

/** The backend has ejected this player. A stream neither reconnects nor asks for a new token. */
export class EjectedError extends AccessError {
  override name = "EjectedError";
}

/** The session's state does not allow this, it was rewound, or another player took over. */
export class StateError extends ApiError {
  override name = "StateError";
}

/** The fleet is full or a quota is used up. */
export class CapacityError extends ApiError {
  override name = "CapacityError";
}

/** No address could serve the call in time. */
export class UnavailableError extends ApiError {
  override name = "UnavailableError";
}

const REASONS: [typeof ApiError, string[]][] = [
  [InvalidRequestError, ["INVALID_ARGUMENT", "OUT_OF_RANGE", "CURSOR_EXPIRED"]],
  [ModerationError, ["MODERATION_REFUSED"]],
  [NotFoundError, ["SESSION_NOT_FOUND", "MODEL_NOT_FOUND", "WORKER_NOT_FOUND"]],
  [AccessError, ["UNAUTHENTICATED", "FORBIDDEN"]],
  [EjectedError, ["EJECTED"]],
  [StateError, ["REPLACED", "REWOUND", "STEP_CONFLICT", "SESSION_FINISHED"]],
  [StateError, ["NO_MATCHING_WORKER", "ABILITY_MISSING", "NEWER_FORMAT"]],
  [CapacityError, ["STORY_FULL", "FLEET_FULL", "ADMISSION_STOPPED", "OVER_QUOTA", "OUT_OF_MEMORY", "STORAGE_FULL"]],
  [UnavailableError, ["SERVER_STOPPING", "SLOW_READER", "LEASE_LOST", "NO_WORKERS", "JOURNAL_UNAVAILABLE"]],
  // A gateway says UNAVAILABLE when no router answers it.
  [UnavailableError, ["MODERATION_UNAVAILABLE", "UNAVAILABLE"]],
];

/** Return the error of the class that goes with `details.reason`, or of class `otherwise` if the reason is new. */
export function apiError(message: string, details: ErrorDetails, otherwise = ApiError): ApiError {
  const kind = REASONS.find(([, reasons]) => reasons.includes(details.reason ?? ""))?.[0] ?? otherwise;
  return new kind(message, details);
}
