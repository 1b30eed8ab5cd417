/** Streamed calls that move files. */

import { createReadStream, createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { InvalidRequestError } from "../errors.js";
import type { Session } from "../gen/worldloom/v1/session_pb.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import { randomId } from "../play/ledger.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";

const PIECE_BYTES = 2 ** 20;

/** Write a stream's pieces to `path`. The file appears only once it is whole, so a failure keeps any older one. */
export async function download<Piece extends { data: Uint8Array }>(
  connection: Connection,
  path: string,
  pieces: (channel: Channel, token: string) => AsyncIterable<Piece>,
  onPiece?: (piece: Piece) => void,
): Promise<void> {
  async function* data(channel: Channel, token: string) {
    for await (const piece of pieces(channel, token)) {
      onPiece?.(piece);
      yield piece.data;
    }
  }
  const partial = `${path}.${randomId()}.part`;
  try {
    await connection.retrying(async (channel, token) => {
      const file = createWriteStream(partial);
      // A retry or the clean-up must not overtake this file's last write.
      const closed = new Promise<void>((resolve) => file.once("close", resolve));
      await pipeline(data(channel, token), file).finally(() => closed);
    });
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

export async function uploadSession(connection: Connection, path: string, requestId: string): Promise<Session> {
  if (!(await stat(path)).isFile()) {
    throw new InvalidRequestError(`${path} is not a plain file, and a retry would read it again; save the world first`);
  }
  async function* pieces() {
    for await (const data of createReadStream(path, { highWaterMark: PIECE_BYTES })) yield { data, requestId };
  }
  return connection.retrying((channel, token) => channel.upload(SessionService.method.importSession, pieces(), token));
}
