/** A world's video, as `watch` returns it. */

import type { Attached, VideoPacket } from "../gen/worldloom/v1/play_pb.js";
import type { Role, Session, TokenScope } from "../gen/worldloom/v1/session_pb.js";
import { noMore, sessionName, whole } from "./arguments.js";
import type { Connection } from "./connection.js";
import { Inbox, type StreamEvent } from "./inbox.js";
import type { SessionRef, Whole } from "./options.js";

export interface StreamOptions {
  /** By default, video starts with the next new chunk. */
  fromFrame?: Whole;
  /** What it throws ends the stream. */
  onEvent?(event: StreamEvent): void;
}

/** Attach to a session, and return once the server has agreed. */
export async function attach(
  connection: Connection,
  session: SessionRef,
  role: Role,
  { fromFrame, onEvent = warnOfSetbacks, ...rest }: StreamOptions,
): Promise<Inbox> {
  noMore(rest);
  const attachment = { name: sessionName(session), role, fromFrame: whole("fromFrame", fromFrame) };
  const inbox = new Inbox(connection, attachment, onEvent);
  await inbox.require("it attached", () => inbox.attached);
  return inbox;
}

/** It reconnects by itself, with no frame skipped or repeated. Close it when you are done. */
export class Stream {
  protected readonly inbox: Inbox;
  /** The next frame that the caller gets. */
  protected position: bigint;

  constructor(inbox: Inbox) {
    this.inbox = inbox;
    this.position = inbox.link.ledger.firstFrame;
  }

  /** The session as it was when the stream last attached. */
  get session(): Session {
    return (this.inbox.attached as Attached).session as Session;
  }

  /** What this stream may send. */
  get scopes(): TokenScope[] {
    return (this.inbox.attached as Attached).scopes;
  }

  /** Yield encoded frames, until `count`, the stream's end, or the answer to a stepped player's last step. */
  async *packets(count = Number.POSITIVE_INFINITY): AsyncGenerator<VideoPacket, void> {
    for (let left = count; left > 0 && this.expectsFrames(); left--) {
      const packet = await this.inbox.until(() => this.inbox.packets.shift());
      if (!packet) return;
      this.position = packet.frame + 1n;
      this.inbox.link.taken(packet.frame);
      yield packet;
    }
  }

  /** Start the next chunk with a key frame. */
  requestKeyFrame(): void {
    this.inbox.link.send({ case: "keyFrame", value: {} });
  }

  /** End the stream, and any loop over its packets. The server keeps the world. */
  close(): void {
    this.inbox.close();
  }

  protected expectsFrames(): boolean {
    return true;
  }
}

/** Without this, a caller who gave no `onEvent` would never learn that, say, its prompt was shortened. */
function warnOfSetbacks(event: StreamEvent): void {
  const kind = event.case === "notice" ? event.value.kind : undefined;
  if (kind?.case === "setback" && kind.value.reason !== "DIRECTOR_SLOW") {
    process.emitWarning(kind.value.message, { type: "WorldloomWarning", code: kind.value.reason });
  }
}
