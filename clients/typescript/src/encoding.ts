import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { InvalidRequestError } from "./errors.js";

/** Return a message in binary form. A value that does not fit its field is the caller's fault, and says so. */
export function encode<Schema extends DescMessage>(schema: Schema, message: MessageInitShape<Schema>): Uint8Array {
  try {
    return toBinary(schema, create(schema, message));
  } catch (error) {
    throw new InvalidRequestError(error instanceof Error ? error.message : String(error));
  }
}
