/** The client of the session API. */

import { NotFoundError, StateError } from "../errors.js";
import type { Model } from "../gen/worldloom/v1/model_pb.js";
import type { EraseSessionsResponse, Session, SessionToken, Thumbnail } from "../gen/worldloom/v1/session_pb.js";
import { Role } from "../gen/worldloom/v1/session_pb.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import type { StoryEntry, WorldState } from "../gen/worldloom/v1/story_pb.js";
import type { UsageRecord } from "../gen/worldloom/v1/usage_pb.js";
import { noMore, requestId, sessionName, whole } from "./arguments.js";
import type * as options from "./options.js";
import type { Repeatable, SessionRef, Whole } from "./options.js";
import { PlayerStream } from "./player.js";
import * as requests from "./requests.js";
import { Steering } from "./steering.js";
import { attach, Stream, type StreamOptions } from "./stream.js";
import { download, uploadSession } from "./transfers.js";
import { EventWatch } from "./watch.js";
import { Workers } from "./workers.js";

const rpc = SessionService.method;

/**
 * A client of one server, or of its replicas. Make one and share it.
 * A call that fails on the way is repeated on each address in turn, and takes effect once.
 */
export class Client extends Steering {
  readonly workers = new Workers(this.connection);

  /** End every call, stream and watch. */
  close(): void {
    this.connection.close();
  }

  /** Return the release of worldloom that answers, such as "0.2.0". */
  async serverVersion(): Promise<string> {
    return (await this.connection.call(rpc.listModels, { pageSize: 1 })).serverVersion;
  }

  /** The first is the default. */
  async listModels(): Promise<Model[]> {
    const models = [];
    for await (const model of this.connection.pages(rpc.listModels, {}, (page) => page.models)) models.push(model);
    return models;
  }

  /** Store a new world. It takes a slot only when a player attaches. */
  async createSession(world: options.CreateOptions): Promise<Session> {
    return this.connection.call(rpc.createSession, requests.createSession(world));
  }

  async getSession(session: SessionRef): Promise<Session> {
    return this.connection.call(rpc.getSession, { name: sessionName(session) });
  }

  listSessions(filter: options.ListOptions = {}): AsyncGenerator<Session, void> {
    return this.connection.pages(rpc.listSessions, requests.listSessions(filter), (page) => page.sessions);
  }

  /** A finished world that is given more time can be played again. */
  async updateSession(session: SessionRef, changes: options.UpdateOptions): Promise<Session> {
    return this.connection.call(rpc.updateSession, requests.updateSession(sessionName(session), changes));
  }

  /** Return the world's state after this chunk, by default the last. A new world gives its start, as chunk -1. */
  async getWorldState(session: SessionRef, chunk?: Whole): Promise<WorldState> {
    return this.connection.call(rpc.getWorldState, { name: sessionName(session), chunk: whole("chunk", chunk) });
  }

  /** Yield what has happened and been said. */
  listStory(session: SessionRef, order: { newestFirst?: boolean } = {}): AsyncGenerator<StoryEntry, void> {
    const { newestFirst, ...rest } = order;
    noMore(rest);
    const request = { name: sessionName(session), newestFirst };
    return this.connection.pages(rpc.listStoryEntries, request, (page) => page.storyEntries);
  }

  async getThumbnail(session: SessionRef, picture: options.ThumbnailOptions = {}): Promise<Thumbnail> {
    return this.connection.call(rpc.getThumbnail, { name: sessionName(session), ...requests.getThumbnail(picture) });
  }

  async deleteSession(session: SessionRef): Promise<void> {
    const request = { name: sessionName(session) };
    let attempts = 0;
    try {
      await this.connection.retrying((channel, token) => {
        attempts++;
        return channel.call(rpc.deleteSession, request, token);
      });
    } catch (error) {
      // After a retry, it may be only the first answer that was lost.
      if (!(error instanceof NotFoundError && attempts > 1)) throw error;
    }
  }

  /** Delete the worlds that have all of these labels, and take the labels off their usage records and events. */
  async erase(which: options.EraseOptions): Promise<EraseSessionsResponse> {
    return this.connection.call(rpc.eraseSessions, requests.erase(which));
  }

  /** Steer a world, in place of any other player. */
  async play(session: SessionRef, how: StreamOptions = {}): Promise<PlayerStream> {
    return new PlayerStream(await attach(this.connection, session, Role.PLAYER, how));
  }

  /** Watch a world's video without steering it. */
  async watch(session: SessionRef, how: StreamOptions = {}): Promise<Stream> {
    return new Stream(await attach(this.connection, session, Role.SPECTATOR, how));
  }

  /** Follow one session, some labels or the whole tenant, without video. Nothing is missed once this has resolved. */
  async watchEvents(which: options.WatchOptions = {}): Promise<EventWatch> {
    return EventWatch.open(this.connection, which);
  }

  /** End the player's stream, and void every player token that was issued so far. */
  async eject(session: SessionRef, { requestId: id, ...rest }: Repeatable = {}): Promise<Session> {
    noMore(rest);
    return this.connection.call(rpc.ejectPlayer, { name: sessionName(session), requestId: requestId(id) });
  }

  async pauseSession(session: SessionRef): Promise<Session> {
    return this.connection.call(rpc.pauseSession, { name: sessionName(session) });
  }

  async resumeSession(session: SessionRef): Promise<Session> {
    return this.connection.call(rpc.resumeSession, { name: sessionName(session) });
  }

  /** Make a new world that starts with the first `chunkCount` chunks of this one, or all of them. */
  async forkSession(session: SessionRef, fork: options.ForkOptions = {}): Promise<Session> {
    return this.connection.call(rpc.forkSession, { name: sessionName(session), ...requests.forkSession(fork) });
  }

  /** Keep the first `chunkCount` chunks and delete the rest. Open streams end with the reason REWOUND. */
  async rewindSession(session: SessionRef, chunkCount: Whole): Promise<Session> {
    const kept = whole("chunkCount", chunkCount);
    const { name, rewindCount } = await this.getSession(session);
    try {
      return await this.connection.call(rpc.rewindSession, { name, chunkCount: kept, rewindCount });
    } catch (error) {
      const after = error instanceof StateError ? await this.getSession(name) : undefined;
      if (after?.rewindCount !== rewindCount + 1n || after.chunkCount !== kept) throw error;
      return after; // Only the first answer was lost.
    }
  }

  /** Write an MP4 file. */
  async exportVideo(session: SessionRef, path: string, video: options.VideoOptions = {}): Promise<void> {
    const { onProgress, ...range } = video;
    const request = { name: sessionName(session), ...requests.exportVideo(range) };
    await download(
      this.connection,
      path,
      (channel, token) => channel.download(rpc.exportVideo, request, token),
      (piece) => onProgress?.(Number(piece.framesDone), Number(piece.frameCount)),
    );
  }

  /** Write the whole world to a file that `importSession` reads. */
  async exportSession(session: SessionRef, path: string): Promise<void> {
    const request = { name: sessionName(session) };
    await download(this.connection, path, (channel, token) => channel.download(rpc.exportSession, request, token));
  }

  async importSession(path: string, { requestId: id, ...rest }: Repeatable = {}): Promise<Session> {
    noMore(rest);
    return uploadSession(this.connection, path, requestId(id));
  }

  /** Make a short-lived stand-in for the API key, for one session and one role. */
  async createToken(
    session: SessionRef,
    role: options.RoleName,
    limits: options.TokenOptions = {},
  ): Promise<SessionToken> {
    const request = { name: sessionName(session), ...requests.createToken(role, limits) };
    return this.connection.call(rpc.createSessionToken, request);
  }

  listUsage(filter: options.UsageOptions = {}): AsyncGenerator<UsageRecord, void> {
    return this.connection.pages(rpc.listUsageRecords, requests.listUsage(filter), (page) => page.usageRecords);
  }
}
