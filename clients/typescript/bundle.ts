// Writes the bundles that the gateway serves. With --check, compares them instead.

import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const absWorkingDir = fileURLToPath(new URL(".", import.meta.url));
const STATIC = new URL("../../services/worldloom/player/static/", import.meta.url);
const ENTRIES = {
  "worldloom-player.js": "src/browser/index.ts",
  "page.js": "page/main.ts",
  "reload.js": "page/reload.ts",
};
const HEADING =
  "// Generated from clients/typescript by `make generated`. Apache-2.0, but for the notices at the end.\n";

/** Minifying drops the licence at the head of each library file, and those licences ask to be kept. */
function noticesOf(files: string[]): string {
  if (!files.length) return "";
  const heads = files.map(
    (file) => /^\/\/ Copyright.*\n(\/\/.*\n)*/.exec(readFileSync(absWorkingDir + file, "utf8"))?.[0],
  );
  const distinct = [...new Set(heads.filter((head) => head !== undefined))].sort();
  const libraries = new Set(files.map((file) => /node_modules\/((@[^/]+\/)?[^/]+)/.exec(file)?.[1]));
  return [`// This file holds parts of ${[...libraries].join(", ")}, under these terms.\n`, ...distinct].join("\n");
}

for (const [name, entry] of Object.entries(ENTRIES)) {
  const { outputFiles, metafile } = await build({
    absWorkingDir,
    entryPoints: [entry],
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    metafile: true,
    write: false,
  });
  const used = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const text = `${HEADING}${outputFiles[0]?.text}\n${noticesOf(used.filter((file) => file.startsWith("node_modules/")))}`;
  const file = new URL(name, STATIC);
  if (!process.argv.includes("--check")) writeFileSync(file, text);
  else if (readFileSync(file, "utf8") !== text) {
    console.error(`${name} is out of date; run \`make generated\``);
    process.exitCode = 1;
  }
}
