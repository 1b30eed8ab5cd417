// The element's methods that send to its world, or read from it.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ListStoryEntriesResponse, StoryInputSchema, WorldState } from "../gen/worldloom/v1/story_pb.js";
import { PlayerAttributes } from "./attributes.js";
import type { World } from "./world.js";

export type StoryKind = NonNullable<MessageInitShape<typeof StoryInputSchema>["kind"]>;

export abstract class PlayerCalls extends PlayerAttributes {
  /** Return the open world, or throw why there is none. */
  protected abstract opened(): World;

  /** Send any story input. Like the methods below, it resolves once that is durable, and rejects if it is refused. */
  async tell(kind: StoryKind): Promise<void> {
    await this.opened().stream.ask({ case: "story", value: { kind } });
  }

  sendEvent(text: string, options: { subject?: string; lasting?: boolean; id?: string } = {}): Promise<void> {
    return this.tell({ case: "event", value: { text, ...options } });
  }

  endEvent(id: string): Promise<void> {
    return this.tell({ case: "endEvent", value: id });
  }

  say(subject: string, line: string): Promise<void> {
    return this.tell({ case: "approach", value: { subject, kind: { case: "line", value: line } } });
  }

  act(subject: string, deed: string): Promise<void> {
    return this.tell({ case: "approach", value: { subject, kind: { case: "deed", value: deed } } });
  }

  async sendPicture(file: Blob, options: { subject?: string; cut?: boolean } = {}): Promise<void> {
    await this.tell({ case: "reference", value: { image: new Uint8Array(await file.arrayBuffer()), ...options } });
  }

  /** What is said becomes a line to the subject, or a `deed` near it. Without one it is an event, maybe `lasting`. */
  async sendRecording(file: Blob, subject = "", options: { lasting?: boolean; deed?: boolean } = {}): Promise<void> {
    const value = { file: new Uint8Array(await file.arrayBuffer()), subject, ...options };
    await this.tell({ case: "recording", value });
  }

  async setPrompt(text: string): Promise<void> {
    await this.opened().stream.ask({ case: "prompt", value: { kind: { case: "text", value: text } } });
  }

  async getWorldState(chunk?: number | bigint): Promise<WorldState> {
    const at = chunk === undefined ? {} : { chunk: BigInt(chunk) };
    return this.opened().stream.call("getWorldState", { name: this.session, ...at });
  }

  async listStory(
    page: { pageSize?: number; pageToken?: string; newestFirst?: boolean } = {},
  ): Promise<ListStoryEntriesResponse> {
    return this.opened().stream.call("listStoryEntries", { name: this.session, ...page });
  }

  /** Return a JPEG of this frame, or of the latest. */
  async getThumbnail(frame?: number | bigint): Promise<Blob> {
    return this.opened().picture(frame);
  }
}
