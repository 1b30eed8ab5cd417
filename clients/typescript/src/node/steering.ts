/** The client's calls that change a world without attaching to it. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { SteerSessionRequestSchema, SteerSessionResponse } from "../gen/worldloom/v1/session_pb.js";
import { SessionService } from "../gen/worldloom/v1/session_service_pb.js";
import { noMore, requestId, sessionName } from "./arguments.js";
import { Connection } from "./connection.js";
import type { ClientOptions, DescriptionInput, EventOptions, PromptInput, Repeatable, SessionRef } from "./options.js";
import * as requests from "./requests.js";

type Change = MessageInitShape<typeof SteerSessionRequestSchema>["input"];

/** Each resolves once its change would survive any crash. A player stays attached, and a parked world stays parked. */
export class Steering {
  protected readonly connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.connection = new Connection(options);
  }

  /** Add an event, and return its id. A player can neither end nor replace it. */
  async sendEvent(session: SessionRef, text: string, options: EventOptions & Repeatable = {}): Promise<string> {
    const { requestId, ...event } = options;
    return (await this.#tell(session, requests.event(text, event), { requestId })).eventId;
  }

  async endEvent(session: SessionRef, id: string, options: Repeatable = {}): Promise<void> {
    await this.#tell(session, requests.endEvent(id), options);
  }

  async setPrompt(session: SessionRef, prompt: PromptInput, options: Repeatable = {}): Promise<void> {
    await this.#steer(session, { case: "prompt", value: requests.prompt(prompt) }, options);
  }

  /** Replace the world's description. References that it leaves empty are kept. */
  async describe(session: SessionRef, description: DescriptionInput, options: Repeatable = {}): Promise<void> {
    await this.#tell(session, { case: "description", value: description }, options);
  }

  /** Speak to a character for the player. Return the turn, which the entries of the answer give as `answers`. */
  async say(session: SessionRef, subject: string, line: string, options: Repeatable = {}): Promise<bigint> {
    return (await this.#tell(session, requests.approach(subject, "line", line), options)).turn;
  }

  /** As `say`, for a deed that continues "The player", such as "hands over a leaf". */
  async act(session: SessionRef, subject: string, deed: string, options: Repeatable = {}): Promise<bigint> {
    return (await this.#tell(session, requests.approach(subject, "deed", deed), options)).turn;
  }

  /** Add what the vision model sees in a picture to the description, and return it. null removes it again. */
  async sendReference(
    session: SessionRef,
    image: Uint8Array | null,
    { subject, ...options }: { subject?: string } & Repeatable = {},
  ): Promise<string> {
    return (await this.#tell(session, requests.reference(image, subject), options)).seen;
  }

  /** Start a new shot from this image. The story goes on. */
  async cut(
    session: SessionRef,
    image: Uint8Array,
    { references, ...options }: { references?: Record<string, Uint8Array> } & Repeatable = {},
  ): Promise<void> {
    await this.#tell(session, requests.cut(image, references), options);
  }

  #tell(session: SessionRef, kind: requests.Story, options: Repeatable): Promise<SteerSessionResponse> {
    return this.#steer(session, { case: "story", value: { kind } }, options);
  }

  #steer(session: SessionRef, input: Change, { requestId: id, ...rest }: Repeatable): Promise<SteerSessionResponse> {
    noMore(rest);
    const request = { name: sessionName(session), requestId: requestId(id), input };
    return this.connection.call(SessionService.method.steerSession, request);
  }
}
