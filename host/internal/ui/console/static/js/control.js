// Pausing and resuming a pipeline, and finding out what came of it.

import { get, isRefusal, post, session } from "./api.js";
import { impact } from "./details.js";
import { ask } from "./dialog.js";
import { h, render } from "./dom.js";
import { asSentence } from "./format.js";
import { icon } from "./icons.js";
import { notice, sentence } from "./parts.js";
import { poll } from "./poll.js";

/** @import { Detail, Pipeline, Status } from "./types.js" */
/** @typedef {"Pause" | "Resume"} Verb */

// A second click at one place within this many milliseconds is taken for part of the first.
const doubleClick = 700;
// A resumed pipeline is watched until it has gone on for this many looks, or for at most this long.
const [steadyLooks, longestWatch] = [3, 60e3];

/** @type {Set<string>} the pipelines with a request under way */
const requested = new Set();
let lastClick = { name: "", x: 0, y: 0, at: Number.NEGATIVE_INFINITY };

/** @param {Pipeline} p @param {() => unknown} changed */
export function controlButton(p, changed) {
  if (p.state === "complete") return null;
  const verb = p.state === "paused" || p.state === "stopped" ? "Resume" : "Pause";
  const allowed = session.role === "admin";
  /** @param {MouseEvent} event */
  const onclick = async (event) => {
    if (repeatsClick(event, p.name) || requested.has(p.name)) return;
    if (verb === "Pause" && !(await confirmPause(p.name))) return;
    await send(verb, p.name, changed);
  };
  const attributes = {
    type: "button",
    onclick,
    disabled: !allowed,
    title: !allowed && "This needs the admin token",
    "aria-label": `${verb} ${p.name}`,
    "aria-busy": requested.has(p.name) && "true",
  };
  return h("button", attributes, icon(verb === "Resume" ? "play" : "pause"), h("span", {}, verb));
}

/** After the first click of a double click, another pipeline's row may have moved under the pointer. @param {MouseEvent} event @param {string} name */
function repeatsClick(event, name) {
  if (event.detail === 0) return false; // from the keyboard
  const before = lastClick;
  lastClick = { name, x: event.clientX, y: event.clientY, at: event.timeStamp };
  const samePlace = Math.hypot(lastClick.x - before.x, lastClick.y - before.y) < 8;
  return event.detail > 1 || (samePlace && name !== before.name && lastClick.at - before.at < doubleClick);
}

/** @param {string} name */
function confirmPause(name) {
  const affected = h("div", {}, h("p", { class: "muted" }, "Looking downstream…"));
  get("v1/lineage/node", { id: `pipeline:${name}` }).then(
    (/** @type {Detail} */ detail) => render(affected, impact(detail.affected)),
    (error) => render(affected, notice("warning", error.message)),
  );
  const effect = "It takes a checkpoint and reads no further, so no window closes until you resume it. Its input waits in the stream.";
  return ask(`Pause ${name}?`, [h("p", {}, effect), h("h3", {}, "Who is affected"), affected], "Pause");
}

/** @param {Verb} verb @param {string} name @param {() => unknown} changed */
async function send(verb, name, changed) {
  requested.add(name);
  const failure = await post(`v1/pipelines/${name}/${verb.toLowerCase()}`).then(
    () => undefined,
    (/** @type {Error} */ error) => error,
  );
  requested.delete(name);
  changed();
  if (failure && isRefusal(failure)) await ask(`${name} is unchanged`, notice("failing", sentence(failure.message)));
  else if (failure) await findOut(verb, name, failure);
  else if (verb === "Resume") watchResume(name);
}

/** @param {Status} status */
const whyStopped = ({ cause, way_on }) => [
  cause && notice("failing", sentence(asSentence(cause))),
  way_on && h("p", {}, sentence(asSentence(way_on))),
];

/** The host accepts every resume, and only the pipeline's next run finds that it cannot go on. @param {string} name */
function watchResume(name) {
  const watching = new AbortController();
  const life = AbortSignal.any([watching.signal, AbortSignal.timeout(longestWatch)]);
  let looks = 0;
  /** @param {AbortSignal} signal */
  async function look(signal) {
    const status = /** @type {Status} */ (await get(`v1/pipelines/${name}`, {}, signal));
    if (!status.settled || status.state === "starting" || status.state === "recovering") return;
    looks++;
    if (status.state === "stopped" || looks === steadyLooks) watching.abort();
    if (status.state === "stopped") ask(`${name} could not resume`, whyStopped(status));
  }
  poll(life, 1000, look, () => watching.abort())();
}

/**
 * Without a reply, the request may or may not have been stored, and a host that was frozen may
 * yet store it. So the dialog shows the pipeline's state for as long as it is open.
 * @param {Verb} verb @param {string} name @param {Error} failure
 */
async function findOut(verb, name, failure) {
  const done = verb === "Pause" ? "paused" : "resumed";
  const title = h("span", {}, `It is not known whether ${name} has ${done}`);
  const outcome = h("div", { class: "stack", role: "status" }, notice("busy", [sentence(asSentence(failure.message)), " Finding out…"]));
  /** @param {AbortSignal} signal */
  async function look(signal) {
    const status = /** @type {Status} */ (await get(`v1/pipelines/${name}`, {}, signal));
    const { state, settled } = status;
    const hasPaused = state === "paused";
    // A pipeline can wait for JetStream before it settles, and has then not paused.
    if (!settled && state !== "waiting") return;
    const happened = verb === "Pause" ? hasPaused : !hasPaused && state !== "stopped";
    render(title, `${name} has ${happened ? "" : "not "}${done}`);
    if (happened) render(outcome, notice("ok", `The request did arrive, and the pipeline is ${state}.`));
    else if (state === "stopped") render(outcome, whyStopped(status));
    else render(outcome, notice("warning", `The pipeline is still ${state}. It is safe to try again.`));
  }
  const open = new AbortController();
  poll(open.signal, 1000, look, (problem) => render(outcome, notice("failing", sentence(problem.message))))();
  await ask(title, [h("p", {}, "The request was not confirmed."), outcome]);
  open.abort();
}
