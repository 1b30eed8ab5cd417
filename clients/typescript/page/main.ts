// worldloom's own page. Its HTML and CSS are in services/worldloom/player/static, where the bundle goes too.

import { showGallery } from "./gallery.js";
import { showWorld } from "./play/play.js";

addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
if (document.querySelector("worldloom-player")) showWorld();
else void showGallery();
