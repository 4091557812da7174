// The search for one key of a pipeline: its open windows with their values so far, and its newest result.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { resultRow, windowRow, windowTable } from "./outputs.js";
import { badge, empty, notice, sentence } from "./parts.js";
import { poll } from "./poll.js";

/** @import { KeyPage, KeyWindow } from "./types.js" */

/** Keeps the search in root until life ends. @param {HTMLElement} root @param {string} name @param {AbortSignal} life */
export function keySearch(root, name, life) {
  const input = h("input", { id: "key", autocomplete: "off", spellcheck: "false", placeholder: "A key, exactly as in the results" });
  const found = h("div", { "aria-live": "polite" }, empty("search", "Look up a key", "A pipeline without keys has the empty one."));
  /** @type {string | undefined} */
  let key;
  const refresh = poll(
    life,
    2000,
    async (signal) => {
      if (key === undefined) return;
      render(found, keyView(key, await get(`v1/console/pipelines/${encodeURIComponent(name)}/key`, { key }, signal)));
    },
    (problem) => render(found, notice("warning", sentence(problem.message))),
  );
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    key = input.value;
    refresh();
  }
  root.append(h("form", { class: "key-search", onsubmit }, h("label", { for: "key" }, "Key"), input, h("button", {}, "Look up")), found);
}

/** @param {string} key @param {KeyPage} page */
function keyView(key, page) {
  const title = (/** @type {string} */ text) => h("tr", { class: "part" }, h("td", { colspan: 4 }, text));
  const rows = [
    title(page.windows.length ? "Open windows, with their values so far" : "No open window"),
    page.windows.map((w) => windowRow(w.start + w.end, { ...w, key, value: w.failure ?? w.value ?? "No result" }, standing(w))),
    page.more && title("Later windows are left out"),
    title(page.newest ? "Newest result" : page.newest_unknown ? "The newest result is not known" : "No result in the sink"),
    page.newest && resultRow(page.newest),
  ];
  return [
    h("div", {}, page.from_checkpoint && notice("paused", "The pipeline is not running now, so this is from its checkpoint.")),
    windowTable(rows),
    page.newest_unknown && notice("warning", `The newest result is not known: ${page.newest_unknown}.`),
  ];
}

/** @param {KeyWindow} w */
function standing(w) {
  if (w.failure) return badge("failing", "Failed");
  return w.fired ? badge("ok", "Fired", "check") : badge("busy", "Open");
}
