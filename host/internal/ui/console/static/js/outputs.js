// The live list of a pipeline's results, late records or rejected records, as its sink holds them.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { clock, count, counted, instant } from "./format.js";
import { icon } from "./icons.js";
import { badge, empty, notice, sentence } from "./parts.js";
import { poll } from "./poll.js";

/** @import { Child } from "./dom.js" */
/** @import { Bounds, Gap, OutputPage, OutputRow, Sample, Status } from "./types.js" */
/** @typedef {"results" | "late" | "rejected"} Kind */
/** @typedef {OutputRow & {gapBefore?: Gap}} Entry a row, with what is missing between it and the next older one */

const kept = 50;

/** How many outputs of a kind a pipeline has counted. @param {Status} status @param {Kind} kind */
export function outputCount({ counts }, kind) {
  return (counts?.[kind] ?? 0) + (kind === "rejected" ? (counts?.rejected_windows ?? 0) : 0);
}

/**
 * Keeps the newest outputs in root until life ends.
 * @param {HTMLElement} root @param {Kind} kind @param {Status} status @param {AbortSignal} life
 * @returns {(status: Status) => void} a function that takes up a newer status
 */
export function outputList(root, kind, status, life) {
  /** @type {Entry[]} newest first */
  let entries = [];
  /** @type {OutputPage | undefined} the latest */
  let page;
  /** @type {Gap | undefined} what is missing after the newest entry */
  let openGap;
  /** @type {number | undefined} */
  let heldAt;
  let refusal = "";

  /** @param {OutputPage} next */
  function append(next) {
    page = next;
    if (next.restarted) [entries, openGap] = [[], undefined];
    // A sink also removes its own markers, so a removal is a gap only after something that is listed.
    if (next.gap && (next.gap.skipped || entries.length)) openGap = joinGaps(next.gap, openGap);
    const oldest = next.rows.at(-1);
    if (!oldest) return;
    entries = [...next.rows.slice(0, -1), { ...oldest, gapBefore: openGap }, ...entries].slice(0, kept);
    openGap = undefined;
  }

  const refresh = poll(
    life,
    1000,
    async (signal) => {
      if (heldAt) return;
      append(await get(`v1/console/pipelines/${encodeURIComponent(status.name)}/${kind}`, { after: page?.position }, signal));
      refusal = "";
      draw();
    },
    (problem) => {
      refusal = problem.message;
      draw();
    },
  );

  function toggleHold() {
    heldAt = heldAt ? undefined : Math.floor(Date.now() / 1000) * 1000;
    // This drops a request that is under way, and the next one asks from the same position.
    refresh();
    draw();
  }

  function draw() {
    if (life.aborted) return;
    if (refusal) return render(root, notice("warning", sentence(refusal)));
    if (!page) return render(root, empty("busy", "Reading the sink…"));
    if (page.unreadable) return render(root, withoutSink(status, kind, page.unreadable));
    render(
      root,
      h(
        "button",
        { class: "hold quiet", type: "button", onclick: toggleHold },
        icon(heldAt ? "play" : "pause"),
        heldAt ? "Follow" : "Hold",
      ),
      h(
        "div",
        {},
        !!heldAt && notice("paused", `Held since ${clock(heldAt)} UTC. Follow catches up.`),
        !!page.per_subject &&
          notice(
            "warning",
            `The sink keeps ${counted(page.per_subject, "message")} on each subject, so what it has replaced is not listed.`,
          ),
      ),
      entries.length || openGap ? list(entries, openGap, kind) : nothingListed(status, kind),
    );
  }

  refresh();
  return (newer) => {
    status = newer;
    draw();
  };
}

/** @param {Gap} gap @param {Gap} [earlier] one with no row between them @returns {Gap} */
function joinGaps(gap, earlier) {
  return {
    skipped: gap.skipped + (earlier?.skipped ?? 0),
    estimated: gap.estimated || earlier?.estimated,
    removed: gap.removed || earlier?.removed,
  };
}

/** @param {Entry[]} entries @param {Gap | undefined} openGap @param {Kind} kind */
function list(entries, openGap, kind) {
  const gap = (/** @type {Gap | undefined} */ g) => g && gapRow(g, kind);
  const rows = [gap(openGap), entries.map((e) => [kind === "results" ? resultRow(e) : sampleRow(e, e.sequence), gap(e.gapBefore)])];
  return kind === "results" ? windowTable(rows) : h("ul", { class: "samples" }, rows);
}

/** @param {Child} rows */
export function windowTable(rows) {
  const head = h("tr", {}, h("th", {}, "Window (UTC)"), h("th", {}, "Key"), h("th", {}, "Timing"), h("th", {}, "Value"));
  return h("div", { class: "rows", tabindex: 0 }, h("table", { class: "results" }, h("thead", {}, head), h("tbody", {}, rows)));
}

/** @param {Status} status @param {Kind} kind */
function nothingListed(status, kind) {
  const total = outputCount(status, kind);
  if (total > 0) {
    const why = `The pipeline has counted ${count(total)}. They may be on their way, or the sink may have removed them.`;
    return empty("unknown", "None found in the sink", why);
  }
  if (kind === "results") return empty("stream", "Waiting for the next result", "It appears here as soon as a window fires.");
  return status.counts ? empty("ok", `Nothing ${kind}`) : empty("unknown", "None found in the sink");
}

/** The status has the newest late and rejected records of the present run. @param {Status} status @param {Kind} kind @param {string} why */
function withoutSink(status, kind, why) {
  if (kind === "results") return notice("warning", sentence(`They cannot be listed: ${why}.`));
  const [samples, total] = [status[kind] ?? [], outputCount(status, kind)];
  if (status.counts && !total && !samples.length) return empty("ok", `Nothing ${kind}`);
  const extent = status.counts ? `${count(samples.length)} of ${count(total)} are listed. ` : "";
  return [
    (samples.length < total || !status.counts) &&
      notice("warning", sentence(`${extent}Only the newest since the pipeline last started are known, because ${why}.`)),
    h(
      "ul",
      { class: "samples" },
      samples.toReversed().map((s) => sampleRow(s)),
    ),
  ];
}

/** @param {Gap} gap @param {Kind} kind */
function gapRow({ skipped, estimated, removed }, kind) {
  const noun = kind === "results" ? "result" : `${kind} record`;
  const text = [
    skipped > 0 && `${estimated ? "About " : ""}${counted(skipped, noun)} skipped here. \`wasmark tail\` gives them all.`,
    removed && "Some may be missing here: the sink removed messages before the console had read them.",
  ];
  const content = sentence(text.filter(Boolean).join(" "));
  return kind === "results" ? h("tr", { class: "gap" }, h("td", { colspan: 4 }, content)) : h("li", { class: "gap" }, h("p", {}, content));
}

/** @param {OutputRow} r */
export function resultRow(r) {
  const id = r.following ? `${r.sequence}.${r.following}` : r.sequence;
  if (!r.start || !r.end) return h("tr", { "data-key": id }, h("td", { colspan: 4, class: "mono" }, r.value));
  return windowRow(id, { ...r, start: r.start, end: r.end }, timingBadge(r));
}

/** @param {OutputRow} r */
function timingBadge(r) {
  if (r.deleted) return badge("warning", "Deleted", "close");
  if (r.recomputed) return badge("warning", "Recomputed", "cycle");
  if (r.timing === "late") return badge("warning", `Corrected, rev. ${r.revision}`, "cycle");
  return r.timing === "early" ? badge("busy", "Early") : badge("ok", "On time", "check");
}

/** @param {string | number} id @param {Bounds & {key?: string, partial?: boolean, value?: string}} r @param {Child} timing */
export function windowRow(id, r, timing) {
  return h(
    "tr",
    { "data-key": id },
    h("td", { class: "when" }, `${clock(r.start)} – ${clock(r.end)}`),
    h("td", { class: "result-key" }, h("bdi", {}, r.key || "–")),
    h("td", {}, h("div", { class: "row" }, timing, r.partial && badge("warning", "Partial"))),
    h("td", { class: "mono value" }, r.value),
  );
}

/** @param {Sample} s @param {number} [key] */
function sampleRow(s, key) {
  const origin =
    s.start && s.end
      ? `key ${s.key ?? ""}, ${instant(s.start)} to ${instant(s.end)}`
      : [s.source, `sequence ${s.position}`, s.subject].filter(Boolean).join(", ");
  return h(
    "li",
    { "data-key": key },
    h("div", { class: "row" }, h("strong", {}, s.reason), h("small", {}, origin)),
    s.payload && h("pre", {}, s.payload),
  );
}
