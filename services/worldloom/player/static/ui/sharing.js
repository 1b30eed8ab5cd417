// A link for spectators, and the world as a video file.

import { $, attempt, element, openDialog } from "./dom.js";
import { explain, shortTitle, titleOf } from "./words.js";

export function offerLink({ api, name }) {
  $("share").onclick = () => attempt($("share"), async () => {
    const { token } = await api.call("CreateSessionToken", { name, role: "ROLE_SPECTATOR" });
    // Browsers send no fragment to any server, so the token stays out of logs.
    $("link").value = `${api.setup.publicUrl || location.origin}/play#world=${name.split("/")[1]}&watch=${token}`;
    $("local").hidden = Boolean(api.setup.publicUrl);
    $("copy").textContent = "Copy link";
    openDialog($("sharing"));
  });
  $("link").onfocus = () => $("link").select();
  $("copy").onclick = () => attempt($("copy"), async () => {
    await navigator.clipboard.writeText($("link").value);
    $("copy").textContent = "Copied";
  });
}

export function offerDownload(world) {
  const dialog = $("export");
  $("download").onclick = () => {
    const pieces = [];
    const onMessage = ({ data, framesDone, frameCount }) => {
      pieces.push(new Blob([data]));
      $("progress").value = framesDone / frameCount;
    };
    const onEnd = (error) => {
      if (error) return dialog.querySelector(".problem").append(explain(error));
      const href = URL.createObjectURL(new Blob(pieces, { type: "video/mp4" }));
      element("a", { href, download: `${world.session ? shortTitle(titleOf(world.session)) : "world"}.mp4` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
      dialog.close();
    };
    const stream = world.api.stream("ExportVideo", { name: world.name }, { onMessage, onEnd });
    world.hold("export", true);
    $("progress").value = 0;
    dialog.onclose = () => {
      stream.close();
      world.hold("export", false);
    };
    openDialog(dialog);
  };
}
