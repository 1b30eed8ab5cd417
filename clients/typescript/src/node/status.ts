/** How a gRPC status becomes a typed error. */

import { fromBinary } from "@bufbuild/protobuf";
import { anyUnpack, durationMs } from "@bufbuild/protobuf/wkt";
import { status as Code, type StatusObject } from "@grpc/grpc-js";
import * as errors from "../errors.js";
import { ErrorInfoSchema, RetryInfoSchema } from "../gen/google/rpc/error_details_pb.js";
import { StatusSchema } from "../gen/google/rpc/status_pb.js";

// For a reason that is newer than this package, and for errors that gRPC or a proxy makes.
const BY_CODE: Partial<Record<Code, typeof errors.ApiError>> = {
  [Code.INVALID_ARGUMENT]: errors.InvalidRequestError,
  [Code.OUT_OF_RANGE]: errors.InvalidRequestError,
  [Code.NOT_FOUND]: errors.NotFoundError,
  [Code.UNAUTHENTICATED]: errors.AccessError,
  [Code.PERMISSION_DENIED]: errors.AccessError,
  [Code.FAILED_PRECONDITION]: errors.StateError,
  [Code.ABORTED]: errors.StateError,
  [Code.RESOURCE_EXHAUSTED]: errors.CapacityError,
  [Code.UNAVAILABLE]: errors.UnavailableError,
};
// Without a reason, each of these is a way in which a cut connection shows.
const CUT = [Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.INTERNAL];

export function statusError({ code, details: message, metadata }: StatusObject, address: string): errors.ApiError {
  const [bytes] = metadata.get("grpc-status-details-bin");
  const details = bytes instanceof Uint8Array ? fromBinary(StatusSchema, bytes).details : [];
  const info = details.map((detail) => anyUnpack(detail, ErrorInfoSchema)).find(Boolean);
  const delay = details.map((detail) => anyUnpack(detail, RetryInfoSchema)).find(Boolean)?.retryDelay;
  if (!info && CUT.includes(code)) return noAnswer(address, message);
  const retryAfter = delay && durationMs(delay) / 1000;
  return errors.apiError(message, { reason: info?.reason, metadata: info?.metadata, retryAfter }, BY_CODE[code]);
}

export function noAnswer(address: string, cause: string): errors.UnavailableError {
  const advice = "check that `worldloom serve` runs there, and that both ends agree on TLS";
  return new errors.UnavailableError(`no answer from ${address}; ${advice} (${cause})`);
}
