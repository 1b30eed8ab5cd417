/** The game's web server. It serves the page and four small calls, and no video. */

import { createHash, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type Game, Refusal } from "./game.js";

const FILES = new Map([
  ["GET /", { path: "../../page/index.html", type: "text/html" }],
  ["GET /style.css", { path: "../../page/style.css", type: "text/css" }],
  ["GET /main.js", { path: "../page/main.js", type: "text/javascript" }],
]);

export function site(game: Game, gateway: string): Server {
  const calls = new Map<string, (user: string) => Promise<unknown>>([
    ["POST /enter", async (user) => ({ user, gateway, session: (await game.enter(user)).name })],
    ["POST /token", async (user) => ({ token: await game.token(user) })],
    ["POST /bell", (user) => game.ringBell(user)],
    ["POST /time", (user) => game.addTime(user)],
  ]);
  const sources = `'self' ${gateway} ${gateway.replace(/^http/, "ws")}`;

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const route = `${request.method} ${request.url?.split("?")[0]}`;
    const [file, call, user] = [FILES.get(route), calls.get(route), userOf(request)];
    if (file) {
      const body = await readFile(new URL(file.path, import.meta.url));
      if (!user)
        response.setHeader("Set-Cookie", `visitor=${randomUUID()}; HttpOnly; SameSite=Strict; Max-Age=31536000`);
      response.setHeader("Content-Security-Policy", `default-src ${sources}`);
      response.setHeader("Content-Type", `${file.type}; charset=utf-8`).end(body);
    } else if (!call) {
      json(response, 404, { message: "There is no such page." });
    } else if (!user) {
      json(response, 401, { message: "The game needs its cookie. Load the page again." });
    } else {
      json(response, 200, (await call(user)) ?? {});
    }
  }

  return createServer((request, response) =>
    answer(request, response).catch((error) => {
      if (error instanceof Refusal) return json(response, 403, { message: error.message });
      console.error(error);
      json(response, 503, { message: "The game is not available just now." });
    }),
  );
}

/** A cookie stands in for your own sign-in. Labels get only its hash, so they do not give the cookie away. */
function userOf(request: IncomingMessage): string | undefined {
  const secret = /(?:^|; )visitor=([\w-]{36})/.exec(request.headers.cookie ?? "")?.[1];
  return secret && createHash("sha256").update(secret).digest("hex").slice(0, 16);
}

function json(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
}
