// The live tail of a pipeline's results.

import { lines } from "./api.js";
import { h, render } from "./dom.js";
import { clock } from "./format.js";
import { icon } from "./icons.js";
import { badge, empty, notice, sentence } from "./parts.js";

/** @import { Message, Status } from "./types.js" */

const kept = 50;
// The tail ends after this many, and starts again a second later from the newest, so a busy pipeline cannot swamp the page.
const burst = 200;
const valueCharacters = 2000;

/** Follows the results into root until life ends. @param {HTMLElement} root @param {Status} status @param {AbortSignal} life */
export async function tail(root, status, life) {
  /** @type {Message[]} newest first */
  let messages = [];
  let [held, trouble] = [false, ""];

  function draw() {
    if (life.aborted) return;
    const onclick = () => {
      held = !held;
      draw();
    };
    const head = h("tr", {}, h("th", {}, "Window (UTC)"), h("th", {}, "Key"), h("th", {}, "Timing"), h("th", {}, "Value"));
    render(
      root,
      h("button", { class: "hold quiet", type: "button", onclick }, icon(held ? "play" : "pause"), held ? "Follow" : "Hold"),
      trouble && notice("warning", sentence(trouble)),
      messages.length
        ? h(
            "div",
            { class: "rows", tabindex: 0 },
            h("table", { class: "results" }, h("thead", {}, head), h("tbody", {}, messages.map(row))),
          )
        : empty("stream", "Waiting for the next result", "It appears here as soon as a window fires."),
    );
  }

  // It starts as far back as should give a screenful, at the pipeline's mean rate.
  const age = Date.now() - Date.parse(status.applied);
  let from = new Date(Date.now() - Math.min((20 * age) / (status.counts?.results || 1), 86400e3)).toISOString();
  draw();
  while (!life.aborted) {
    try {
      for await (const batch of lines("v1/messages", { pipeline: status.name, from, count: burst }, life)) {
        trouble = batch.at(-1)?.error ?? "";
        if (held) continue;
        messages = [...batch.flatMap((line) => line.message ?? []).reverse(), ...messages].slice(0, kept);
        draw();
      }
    } catch (error) {
      trouble = /** @type {Error} */ (error).message;
      draw();
    }
    from = "now";
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

/** @param {Message} m */
function row(m) {
  const text = m.payload ?? m.payload_base64 ?? "";
  const result = parse(text);
  if (!result) return h("tr", { "data-key": m.sequence }, h("td", { colspan: 4, class: "mono" }, text.slice(0, valueCharacters)));
  const timing =
    result.timing === "late"
      ? badge("warning", `Corrected, rev. ${result.revision}`, "cycle")
      : result.timing === "early"
        ? badge("busy", "Early")
        : badge("ok", "On time", "check");
  // The value is cut from the text, since parsing would round large integers.
  const value = text.match(/,"value":(.*)\}\s*$/s)?.[1] ?? text;
  return h(
    "tr",
    { "data-key": m.sequence },
    h("td", { class: "when" }, `${clock(result.start)} – ${clock(result.end)}`),
    h("td", { class: "result-key" }, h("bdi", {}, result.key || "–")),
    h("td", {}, timing),
    h("td", { class: "mono value" }, value.length > valueCharacters ? `${value.slice(0, valueCharacters)}…` : value),
  );
}

/** @param {string} text @returns {{key: string, start: string, end: string, timing: string, revision: number} | undefined} */
function parse(text) {
  try {
    const result = JSON.parse(text);
    return Date.parse(result.start) <= Date.parse(result.end) ? { ...result, key: String(result.key) } : undefined;
  } catch {
    return undefined;
  }
}
