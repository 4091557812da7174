// Charts of a pipeline's throughput, delay and lateness, from the statuses that this tab has seen.

import { h, svg } from "./dom.js";
import { duration, rate } from "./format.js";

/** @import { Counts, Status } from "./types.js" */
/** @typedef {{at: number, delay?: number, counts?: Counts}} Reading */
/** @typedef {{name: string, points: [number, number | undefined][]}} Series */

const [shortest, longest] = [30e3, 600e3];
// Results come in bursts, a window at a time, so a rate is the mean of this long.
const smoothing = 4500;
// Readings further apart than this are not joined: the tab was hidden, or on another page.
const gap = 15e3;

/** @type {Map<string, Reading[]>} by pipeline and generation */
const histories = new Map();

/** Notes a status, and draws all that is noted. @param {Status} status */
export function charts(status) {
  const now = Date.now();
  for (const [key, old] of histories) if (now - (old.at(-1)?.at ?? 0) > longest) histories.delete(key);
  const key = `${status.name} ${status.generation}`;
  const readings = (histories.get(key) ?? []).filter((r) => now - r.at <= longest);
  readings.push({ at: now, delay: status.watermark ? Math.max(status.behind_ns ?? 0, 0) / 1e6 : undefined, counts: status.counts });
  histories.set(key, readings);

  /** @param {string} name @param {keyof Counts} counter @returns {Series} */
  const perSecond = (name, counter) => ({
    name,
    points: readings.map((r, i) => {
      const base = readings.slice(Math.max(i - 10, 0), i).find((b, j, all) => r.at - b.at <= (j === all.length - 1 ? gap : smoothing));
      // A counter steps back when a pipeline recovers from a checkpoint.
      return [
        r.at,
        base?.counts && r.counts && r.at > base.at
          ? (Math.max(r.counts[counter] - base.counts[counter], 0) * 1e3) / (r.at - base.at)
          : undefined,
      ];
    }),
  });
  const span = Math.max(now - (readings[0]?.at ?? now), shortest);
  return [
    chart("Throughput", [perSecond("records", "records"), perSecond("results", "results")], rate, now, span),
    chart("Delay", [{ name: "watermark behind the clock", points: readings.map((r) => [r.at, r.delay]) }], duration, now, span),
    chart("Lateness", [perSecond("late", "late"), perSecond("rejected", "rejected")], rate, now, span),
  ];
}

/** @param {string} title @param {Series[]} series @param {(value: number) => string} format @param {number} now @param {number} span */
function chart(title, series, format, now, span) {
  const greatest = Math.max(...series.flatMap((s) => s.points.map(([, value]) => value ?? 0))) || 1;
  const magnitude = 10 ** Math.floor(Math.log10(greatest));
  const top = ([1, 1.5, 2, 3, 5].find((n) => n * magnitude >= greatest * 1.05) ?? 10) * magnitude;

  /** @param {Series} s @param {number} i */
  function plot(s, i) {
    /** @type {[number, number][][]} */
    const runs = [];
    let previous = 0;
    for (const [at, value] of s.points) {
      if (value === undefined) continue;
      if (at - previous > gap) runs.push([]);
      runs.at(-1)?.push([100 - ((now - at) / span) * 100, 100 - (value / top) * 100]);
      previous = at;
    }
    const line = runs.map((run) => `M${run.join("L")}`).join("");
    const area = runs.map((run) => `M${run[0]?.[0]},100L${run.join("L")}V100z`).join("");
    return svg("g", { class: `series-${i}` }, i === 0 && svg("path", { class: "area", d: area }), svg("path", { class: "line", d: line }));
  }

  /** @param {Series} s @param {number} i */
  function latest(s, i) {
    const value = s.points.at(-1)?.[1];
    return h(
      "span",
      { class: `series-${i}` },
      h("strong", {}, value === undefined ? "n/a" : format(value)),
      h("span", { class: "key" }, s.name),
    );
  }

  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, h("h2", {}, title), h("div", { class: "latest" }, series.map(latest))),
    h(
      "div",
      { class: "plot" },
      h("small", {}, format(top)),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, series.map(plot)),
    ),
    h("div", { class: "span" }, h("small", {}, `${duration(span)} ago`), h("small", {}, "now")),
  );
}
