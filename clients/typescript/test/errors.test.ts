import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { anyPack } from "@bufbuild/protobuf/wkt";
import { status as Code, Metadata } from "@grpc/grpc-js";
import { apiError, ModerationError } from "../src/errors.js";
import { ErrorInfoSchema } from "../src/gen/google/rpc/error_details_pb.js";
import { StatusSchema } from "../src/gen/google/rpc/status_pb.js";
import { statusError } from "../src/node/status.js";

function refusal(code: Code, reason: string, more: Record<string, string> = {}) {
  const details = [anyPack(ErrorInfoSchema, create(ErrorInfoSchema, { reason, metadata: more }))];
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(toBinary(StatusSchema, create(StatusSchema, { details }))));
  return statusError({ code, details: "refused", metadata }, "localhost:1");
}

test("each of the server's reasons has the class of its code, also where only the reason is sent", () => {
  const source = readFileSync(new URL("../../../services/worldloom/router/errors.py", import.meta.url), "utf8");
  const reasons = [...source.matchAll(/(\w+) = enum\.auto\(\), StatusCode\.(\w+)/g)];
  assert.ok(reasons.length > 0);
  for (const [, reason = "", code] of reasons) {
    const byCode = refusal(Code[code as keyof typeof Code], "SOMETHING_NEW").constructor;
    assert.ok(apiError("refused", { reason }) instanceof byCode, reason);
  }
});

test("moderation's refusal lists its categories", () => {
  const error = refusal(Code.INVALID_ARGUMENT, "MODERATION_REFUSED", { categories: "hate,violence" });
  assert.ok(error instanceof ModerationError);
  assert.deepEqual(error.categories, ["hate", "violence"]);
});
