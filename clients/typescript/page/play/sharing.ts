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
    await navigator.clipboard.writeText(link.value).catch(() => {
      link.focus();
      throw new Error("the browser does not let this page copy; the link is selected, so copy it yourself");
    });
    copy.textContent = "Copied";
  });
}

export function offerDownload(player: WorldloomPlayer): void {
  const [dialog, progress] = [$("export", "dialog"), $("progress", "progress")];
  let stream: { close(): void } | undefined;

  function show(problem: string): void {
    $("export-title").textContent = problem ? "The video could not be made" : "Making the video";
    $("export-problem").textContent = problem;
    $("export-close").textContent = problem ? "Close" : "Cancel";
    $("export-again").hidden = !problem;
    progress.hidden = Boolean(problem);
  }

  function begin(): void {
    const pieces: Blob[] = [];
    const exporting = gateway.stream("exportVideo", {
      message({ data, framesDone, frameCount }) {
        pieces.push(new Blob([data.slice()]));
        progress.value = Number(framesDone) / Number(frameCount || 1n);
      },
      end(error) {
        if (error) return show(explain(error));
        const title = player.info ? shortTitle(titleOf(player.info)) : "world";
        save(new Blob(pieces, { type: "video/mp4" }), `${title}.mp4`);
        dialog.close();
      },
    });
    exporting.send({ name: player.session });
    stream = exporting;
    progress.value = 0;
    show("");
  }

  $("download").onclick = () => {
    player.pause("export");
    openDialog("export");
    begin();
  };
  $("export-again").onclick = begin;
  dialog.onclose = () => {
    stream?.close();
    player.resume("export");
  };
}

function save(file: Blob, download: string): void {
  const href = URL.createObjectURL(file);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
