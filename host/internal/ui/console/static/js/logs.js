// What a pipeline's plugin has printed, newest first.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { clock, counted } from "./format.js";
import { badge, empty, notice, sentence } from "./parts.js";
import { poll } from "./poll.js";

/** @import { LogEntry, Logs } from "./types.js" */

const kept = 200;

/** Keeps the newest entries in root until life ends. @param {HTMLElement} root @param {string} path @param {AbortSignal} life */
export function logList(root, path, life) {
  /** @type {LogEntry[]} */
  let entries = [];
  let after = "";
  poll(
    life,
    1000,
    async (signal) => {
      /** @type {Logs} */
      const logs = await get(`${path}/logs`, { after }, signal);
      after = logs.position;
      entries = [...logs.entries.toReversed(), ...entries].slice(0, kept);
      render(
        root,
        h("div", {}, logs.silent && notice("warning", `No answer from ${logs.silent.join(", ")}, so entries may be missing.`)),
        entries.length
          ? h("ul", { class: "logs rows", tabindex: 0 }, entries.map(entryRow))
          : empty("ok", "Nothing printed", "The plugin's lines, warnings and panics appear here."),
      );
    },
    (problem) => render(root, notice("warning", sentence(problem.message))),
  )();
}

/** @param {LogEntry} e */
function entryRow(e) {
  const kind = e.kind === "panic" ? badge("failing", "Panic") : e.kind === "warning" ? badge("warning", "Warning") : h("small", {}, e.kind);
  return h(
    "li",
    { "data-key": e.host + e.time },
    h("small", { title: `UTC, on host ${e.host}` }, clock(e.time)),
    h("div", {}, kind),
    h(
      "div",
      {},
      h("pre", {}, e.text),
      !!e.dropped && h("small", {}, `${counted(e.dropped, "line")} before this one came too fast to keep`),
    ),
  );
}
