// Event time on an axis: the open windows, the watermark of each partition or of the slowest keys, and the pipeline's.

import { classes, h } from "./dom.js";
import { clock, count, duration, instant } from "./format.js";
import { badge, empty } from "./parts.js";

/** @import { EventTime, Partition, Status } from "./types.js" */
/** @typedef {{start: number, end: number, kind: string, lane: number}} PlacedWindow */
/** @typedef {(t: number) => number} Axis how far along a time is, in per cent */

const [lanes, laneHeight] = [5, 26];
// So few partitions keep their places, by name. More are shown worst first, as the host sends them.
const fewPartitions = 8;
const [second, minute, hour, day] = [1e3, 60e3, 3600e3, 86400e3];
const steps = [
  100,
  500,
  ...[second, minute].flatMap((unit) => [1, 2, 5, 10, 30].map((n) => n * unit)),
  ...[1, 3, 6, 12, 24].map((n) => n * hour),
];

/** NaN for a time that is not known. @param {string} [time] */
const ms = (time) => Date.parse(time ?? "");

/** @param {Status} status */
export function timeline({ time: sent, behind_ns: behind = 0 }) {
  const time = sent?.keys ? keysAsPartitions(sent, sent.keys) : sent;
  if (!time?.partitions.length)
    return empty("busy", "No event time yet", "The partitions appear here once the pipeline has read something.");
  const windows = placeWindows(time);
  const watermark = ms(time.watermark);
  const now = watermark + behind / 1e6;
  // A partition that went idle long ago, or the clock during a backfill, would squeeze the rest into a corner.
  const active = time.partitions.filter((p) => p.state !== "idle").map((p) => ms(p.watermark));
  const marks = [time.keys ? Number.NaN : watermark, ...active, ...windows.flatMap((w) => [w.start, w.end])].filter(Number.isFinite);
  if (!marks.length) marks.push(Date.now());
  const [first, last] = [Math.min(...marks), Math.max(...marks)];
  const showsNow = now >= first && now <= last + Math.max(last - first, 10 * second);
  const end = showsNow ? Math.max(last, now) : last;
  const pad = Math.max((end - first) * 0.05, 500);
  const [from, to] = [first - pad, end + pad];
  /** @type {Axis} */
  const axis = (t) => Math.min(Math.max((t - from) / (to - from), 0), 1) * 100;
  /** @param {string} kind @param {number} t @param {string} text */
  const rule = (kind, t, text) => h("span", { class: kind, style: { left: `${axis(t)}%` } }, h("span", {}, text));

  const height = `${(Math.max(0, ...windows.map((w) => w.lane)) + 1) * laneHeight}px`;
  const unlisted = time.partition_count - time.partitions.length;
  return h(
    "div",
    { class: "timeline" },
    h(
      "div",
      { class: "rules", "aria-hidden": "true" },
      ticks(from, to).map(({ t, text }) => rule("tick", t, text)),
      showsNow && rule("rule now", now, "Now"),
      watermark >= from && rule(classes("rule mark", axis(watermark) < 15 && "leftmost"), watermark, "Watermark"),
    ),
    h(
      "div",
      { class: "lane windows" },
      h("span", { class: "muted" }, "Windows"),
      h(
        "div",
        { class: "track", style: { height } },
        windows.map((w) => windowBox(w, axis)),
      ),
      windows.length < (time.windows?.length ?? 0) && h("span", { class: "standing" }, "and more that overlap"),
    ),
    h("ul", { "aria-label": time.keys ? "Keys furthest behind" : "Partitions" }, partitionRows(time, axis)),
    unlisted > 0 && h("small", {}, `and ${count(unlisted)} more`),
  );
}

/**
 * A key with a watermark of its own is drawn like a partition, but holds no other back.
 * @param {EventTime} time @param {NonNullable<EventTime["keys"]>} keys @returns {EventTime}
 */
function keysAsPartitions(time, keys) {
  const partitions = keys.map(({ key, watermark }) => ({ name: key, state: "active", watermark }));
  return { ...time, partitions, partition_count: time.key_count ?? keys.length, held_by: undefined };
}

/** @param {number} from @param {number} to */
function ticks(from, to) {
  const step = steps.find((s) => (to - from) / s <= 6) ?? Math.ceil((to - from) / 6 / day) * day;
  const digits = step >= day ? [0, 10] : [11, step >= minute ? 16 : step >= second ? 19 : 21];
  const all = [];
  for (let t = Math.ceil(from / step) * step; t <= to; t += step) all.push({ t, text: new Date(t).toISOString().slice(...digits) });
  return all;
}

/** Gives overlapping windows lanes of their own, those nearest to firing first, while there are lanes. @param {EventTime} time */
function placeWindows({ windows = [], next }) {
  const all = windows.map((w) => {
    const due = w.start === next?.start && w.end === next.end;
    return { start: ms(w.start), end: ms(w.end), kind: due ? "next" : ms(w.end) >= ms(next?.end) ? "open" : "fired" };
  });
  const ofKind = (/** @type {string} */ kind) => all.filter((w) => w.kind === kind);
  /** @type {PlacedWindow[]} */
  const placed = [];
  for (const w of [...ofKind("next"), ...ofKind("open"), ...ofKind("fired").reverse()]) {
    let lane = 0;
    while (placed.some((other) => other.lane === lane && other.start < w.end && w.start < other.end)) lane++;
    if (lane < lanes) placed.push({ ...w, lane });
  }
  return placed;
}

/** @param {PlacedWindow} w @param {Axis} axis */
function windowBox({ start, end, kind, lane }, axis) {
  const style = { left: `${axis(start)}%`, width: `${axis(end) - axis(start)}%`, top: `${lane * laneHeight}px` };
  return h("span", { class: `window ${kind}`, style, title: `${instant(start)} to ${instant(end)} UTC` }, h("span", {}, kind));
}

/** @param {EventTime} time @param {Axis} axis */
function partitionRows({ partitions, partition_count: total, held_by: least, next }, axis) {
  const lead = Math.max(...partitions.map((p) => ms(p.watermark)).filter(Number.isFinite));
  const sources = new Set(partitions.map((p) => p.source)).size;
  const nameOf = (/** @type {Partition} */ p) => [(sources > 1 || !p.name) && p.source, p.name].filter(Boolean).join(" / ");
  const ordered = total > fewPartitions ? partitions : partitions.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b)));
  return ordered.map((p) => {
    const t = ms(p.watermark);
    const isLeast = least?.name === p.name && least.source === p.source;
    // One partition is always the least. It is to blame only if another is ready for the next window.
    const holds = isLeast && lead >= ms(next?.end) && !(t >= ms(next?.end));
    const standing = p.state === "active" ? isLeast && "sets the watermark" : p.state;
    return h(
      "li",
      { class: classes("lane", holds && "holds", p.state), "data-key": JSON.stringify([p.source, p.name]) },
      h("bdi", { class: "name", title: nameOf(p) }, nameOf(p)),
      h(
        "div",
        { class: "track" },
        p.watermark && h("span", { class: "progress", style: { width: `${axis(t)}%` }, title: `${instant(t)} UTC` }),
      ),
      h(
        "span",
        { class: "standing" },
        holds ? badge("warning", "Holds time back") : standing && h("span", { class: "chip" }, standing),
        h("span", {}, !p.watermark ? "none yet" : t < lead ? `−${duration(lead - t)}` : clock(t).replace(/\.\d+$/, "")),
      ),
    );
  });
}
