// Small pieces that several pages show. A state always has a shape and a word, besides its colour.

import { h } from "./dom.js";
import { words } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, string>} */
const toneOfState = { running: "ok", complete: "ok", waiting: "warning", stopped: "failing", unknown: "unknown", paused: "paused" };

/** @param {string} tone @param {string} text @param {string} [shape] */
export const badge = (tone, text, shape = tone) => h("span", { class: `badge ${tone}` }, icon(shape), text);

/** @param {string} state */
export const stateBadge = (state) => badge(toneOfState[state] ?? "busy", words(state));

/** @param {string} health */
export const healthWord = (health) => (health === "ok" ? "Healthy" : words(health));

/** @param {string} [sla] */
export const slaBadge = (sla) => sla && (sla === "met" ? badge("ok", "SLA met", "check") : badge("failing", "SLA missed", "close"));

/** @param {string} type */
export const typeTile = (type) => h("span", { class: "tile", "data-type": type }, icon(type));

/** @param {string} type */
export const typeWord = (type) => (type === "cdc" ? "CDC" : words(type));

/** A node's name, with its cluster if it has one. Its ID is TYPE:NAME or TYPE:NAME@CLUSTER. @param {{id: string, type: string, name: string}} node */
export const titleOf = ({ id, type, name }) => (id.startsWith(`${type}:${name}@`) ? id.slice(type.length + 1) : name);

/** @param {Record<string, string>} [labels] */
export const labelChips = (labels = {}) => Object.entries(labels).map(([key, value]) => h("span", { class: "chip" }, `${key}=${value}`));

/** One of the host's sentences, with what stands between backticks as code. @param {string} text */
export const sentence = (text) => text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** Leaves out those without a value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => (Array.isArray(value) ? value.length : value));
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {string} shape @param {string} title @param {Child} [text] */
export const empty = (shape, title, text) => h("div", { class: "empty" }, icon(shape), h("strong", {}, title), text && h("p", {}, text));

/** @param {string} tone @param {Child} text */
export const notice = (tone, text) => h("p", { class: `notice ${tone}` }, icon(tone), h("span", {}, text));

/** @param {string} label @param {string} shape @param {() => unknown} onclick */
export function iconButton(label, shape, onclick) {
  return h("button", { class: "quiet square", type: "button", title: label, "aria-label": label, onclick }, icon(shape));
}

/** @param {string} href @param {boolean} current @param {string} text @param {string} [tally] */
export function tab(href, current, text, tally) {
  return h("a", { href, "aria-current": current && "true" }, text, tally && h("span", { class: "tally" }, tally));
}
