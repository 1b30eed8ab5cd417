// A link for spectators, and the world as a video file.

import type { WorldloomPlayer } from "../../src/browser/index.js";
import { Role } from "../../src/gen/worldloom/v1/session_pb.js";
import { $, element, onClick, openDialog } from "../dom.js";
import { call, gateway, pageOf, setUp } from "../site.js";
import { explain, shortTitle, titleOf } from "../words.js";

export function offerLink({ session: name }: WorldloomPlayer): void {
  const [link, copy] = [$("link", "input"), $("copy", "button")];
  onClick($("share", "button"), async () => {
    const { publicUrl } = await setUp();
    const { token } = await call("createSessionToken", { name, role: Role.SPECTATOR });
    // Browsers send no fragment to any server, so the token stays out of logs.
    link.value = `${publicUrl || location.origin}${pageOf(name)}&watch=${token}`;
    $("local").hidden = Boolean(publicUrl);
    copy.textContent = "Copy link";
    openDialog("sharing");
  });
  link.onfocus = () => link.select();
  onClick(copy, async () => {
    await navigator.clipboard.writeText(link.value);
    copy.textContent = "Copied";
  });
}

export function offerDownload(player: WorldloomPlayer): void {
  const [dialog, progress] = [$("export", "dialog"), $("progress", "progress")];
  $("download").onclick = () => {
    const pieces: Blob[] = [];
    const stream = gateway.stream("exportVideo", {
      message({ data, framesDone, frameCount }) {
        pieces.push(new Blob([data.slice()]));
        progress.value = Number(framesDone) / Number(frameCount || 1n);
      },
      end(error) {
        if (error) return dialog.querySelector(".problem")?.append(explain(error));
        save(
          new Blob(pieces, { type: "video/mp4" }),
          `${player.info ? shortTitle(titleOf(player.info)) : "world"}.mp4`,
        );
        dialog.close();
      },
    });
    stream.send({ name: player.session });
    player.pause("export");
    progress.value = 0;
    dialog.onclose = () => {
      stream.close();
      player.resume("export");
    };
    openDialog("export");
  };
}

function save(file: Blob, download: string): void {
  const href = URL.createObjectURL(file);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
