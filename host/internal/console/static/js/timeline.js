// Event time on an axis: the open windows, each partition's watermark, and the pipeline's.

import { classes, h } from "./dom.js";
import { clock, count, duration, instant } from "./format.js";
import { badge, empty } from "./parts.js";

/** @import { Bounds, Partition, Status } from "./types.js" */

const lanes = 6;
const [second, minute, hour, day] = [1e3, 60e3, 3600e3, 86400e3];
const steps = [
  100,
  500,
  ...[1, 2, 5, 10, 30].flatMap((n) => [n * second, n * minute]),
  hour,
  3 * hour,
  6 * hour,
  12 * hour,
  day,
  7 * day,
].sort((a, b) => a - b);

/** @param {string} [time] */
const ms = (time) => Date.parse(time ?? "");

/** @param {Status} status */
export function timeline({ time, behind_ns: behind = 0 }) {
  if (!time?.partitions.length) return empty("busy", "No event time yet", "The partitions appear here once the pipeline has started.");
  const windows = time.windows ?? (time.next ? [time.next] : []);
  const watermark = ms(time.watermark);
  const now = watermark + behind / 1e6;
  // A partition that went idle long ago, or the clock during a backfill, would squeeze the rest into a corner.
  const marks = [
    watermark,
    ...windows.flatMap((w) => [ms(w.start), ms(w.end)]),
    ...time.partitions.filter((p) => p.state !== "idle").map((p) => ms(p.watermark)),
  ].filter(Number.isFinite);
  if (!marks.length) marks.push(Date.now());
  const [first, last] = [Math.min(...marks), Math.max(...marks)];
  const showsNow = now >= first && now <= last + Math.max(last - first, 10 * second);
  const end = showsNow ? Math.max(last, now) : last;
  const pad = Math.max((end - first) * 0.06, 500);
  const [from, to] = [first - pad, end + pad];
  const share = (/** @type {number} */ t) => Math.min(Math.max((t - from) / (to - from), 0), 1) * 100;
  const at = (/** @type {number} */ t) => ({ left: `${share(t)}%` });

  const lead = Math.max(...time.partitions.map((p) => ms(p.watermark)).filter(Number.isFinite));
  const sources = new Set(time.partitions.map((p) => p.source)).size;
  const nameOf = (/** @type {Partition} */ p) => [(sources > 1 || !p.name) && p.source, p.name].filter(Boolean).join(" / ");

  /** @param {Partition} p */
  function partitionRow(p) {
    const t = ms(p.watermark);
    const least = time?.held_by?.name === p.name && time.held_by.source === p.source;
    // One partition is always the least. It is to blame if another is ready for the next window, or if it is alone.
    const holds = least && (!p.watermark || lead >= ms(time?.next?.end) || time?.partition_count === 1);
    const blamed = holds && time?.partition_count !== 1;
    return h(
      "li",
      { class: classes("lane", blamed && "holds", p.state), "data-key": JSON.stringify([p.source, p.name]) },
      h("bdi", { class: "name", title: nameOf(p) }, nameOf(p)),
      h(
        "div",
        { class: "track" },
        p.watermark && h("span", { class: "progress", style: { width: `${share(t)}%` }, title: `${instant(t)} UTC` }),
      ),
      h(
        "span",
        { class: "standing" },
        blamed
          ? badge("warning", "Holds time back")
          : p.state !== "active"
            ? h("span", { class: "chip" }, p.state)
            : least && h("span", { class: "chip" }, "sets the watermark"),
        h("span", {}, !p.watermark ? "no watermark" : t < lead ? `−${duration(lead - t)}` : clock(t).replace(/\.\d+$/, "")),
      ),
    );
  }

  /** @type {number[]} where each lane is free from */
  const free = [];
  /** @param {Bounds} w */
  function windowBox(w) {
    const [start, stop] = [ms(w.start), ms(w.end)];
    const reused = free.findIndex((t) => t <= start);
    const lane = reused < 0 ? free.length : reused;
    const due = w.end === time?.next?.end && w.start === time.next.start;
    if (lane >= lanes && !due) return null;
    free[lane] = stop;
    const kind = due ? "next" : stop >= ms(time?.next?.end) ? "open" : "fired";
    const style = { ...at(start), width: `${share(stop) - share(start)}%`, top: `${lane * 26}px` };
    return h("span", { class: `window ${kind}`, style, title: `${instant(start)} to ${instant(stop)} UTC` }, h("span", {}, kind));
  }
  const boxes = windows.map(windowBox);

  const step = steps.find((s) => (to - from) / s <= 6) ?? Math.ceil((to - from) / 6 / day) * day;
  const ticks = Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 }, (_, i) => (Math.ceil(from / step) + i) * step);
  const tickText = (/** @type {number} */ t) =>
    new Date(t).toISOString().slice(...(step >= day ? [0, 10] : [11, step >= minute ? 16 : step >= second ? 19 : 21]));
  const hidden = time.partition_count - time.partitions.length;

  return h(
    "div",
    { class: "timeline" },
    h(
      "div",
      { class: "rules", "aria-hidden": "true" },
      ticks.map((t) => h("span", { class: "tick", style: at(t) }, h("span", {}, tickText(t)))),
      showsNow && h("span", { class: "rule now", style: at(now) }, h("span", {}, "Now")),
      time.watermark &&
        h("span", { class: classes("rule mark", share(watermark) < 20 && "leftmost"), style: at(watermark) }, h("span", {}, "Watermark")),
    ),
    h(
      "div",
      { class: "lane windows" },
      h("span", { class: "muted" }, "Windows"),
      h("div", { class: "track", style: { height: `${Math.max(free.length, 1) * 26}px` } }, boxes),
    ),
    h(
      "ul",
      { "aria-label": "Partitions" },
      time.partitions.toSorted((a, b) => (time.partition_count > 8 ? 0 : nameOf(a).localeCompare(nameOf(b)))).map(partitionRow),
    ),
    hidden > 0 && h("small", {}, `and ${count(hidden)} more`),
  );
}
