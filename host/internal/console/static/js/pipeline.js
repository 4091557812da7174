// One pipeline's page. ?tab chooses its results, late or rejected samples, or its spec.

import { get } from "./api.js";
import { charts } from "./charts.js";
import { controlButton } from "./control.js";
import { h, render } from "./dom.js";
import { bytes, count, instant } from "./format.js";
import { icon } from "./icons.js";
import { empty, labelChips, notice, sentence, slaBadge, stateBadge, tab } from "./parts.js";
import { poll } from "./poll.js";
import { amended, here, lineageLink, link } from "./route.js";
import { tail } from "./tail.js";
import { timeline } from "./timeline.js";

/** @import { Sample, Status } from "./types.js" */

/** @type {Record<string, string>} */
const topics = {
  state: "State",
  window: "Next window",
  why: "Why",
  fix: "What closes it",
  watermark: "Watermark",
  sla: "SLA",
  records: "Records",
  results: "Results",
};

/** @type {import("./main.js").Page} */
export function pipelinePage(root, life, name) {
  const path = `v1/pipelines/${encodeURIComponent(name)}`;
  const header = h("header");
  const overview = h("div", { class: "stack" });
  const tabs = h("nav", { class: "tabs", "aria-label": "Outputs" });
  const output = h("div");
  const outputs = h("section", { class: "card outputs", hidden: true }, tabs, output);
  root.append(h("div", { class: "page" }, header, overview, outputs));
  /** @type {Status | undefined} */
  let status;
  let shown = { key: "", life: new AbortController() };
  life.addEventListener("abort", () => shown.life.abort());

  function showOutput() {
    if (!status) return;
    const chosen = here().query.get("tab") ?? "results";
    const { results = 0, late = 0, rejected = 0 } = status.counts ?? {};
    render(
      tabs,
      tab(amended({ tab: null }), chosen === "results", "Results", count(results)),
      tab(amended({ tab: "late" }), chosen === "late", "Late", count(late)),
      tab(amended({ tab: "rejected" }), chosen === "rejected", "Rejected", count(rejected)),
      tab(amended({ tab: "spec" }), chosen === "spec", "Spec"),
    );
    const key = `${chosen} ${status.revision}`;
    if (key !== shown.key) {
      shown.life.abort();
      shown = { key, life: new AbortController() };
      output.replaceChildren();
      if (chosen === "spec") showSpec(output, path, shown.life.signal);
      else if (chosen === "results") tail(output, status, shown.life.signal);
    }
    if (chosen === "late" || chosen === "rejected") render(output, samples(status[chosen] ?? [], chosen));
  }

  const refresh = poll(
    life,
    1000,
    async (signal) => {
      status = /** @type {Status} */ (await get(path, {}, signal));
      outputs.hidden = false;
      render(header, heading(status, refresh));
      render(
        overview,
        h(
          "section",
          { class: "card event-time" },
          h("header", {}, h("h2", {}, "Event time"), h("small", {}, `${bytes(status.state_bytes)} of state · times in UTC`)),
          timeline(status),
          explanation(status),
        ),
        h("div", { class: "charts" }, charts(status)),
      );
      showOutput();
    },
    (problem) => {
      [status, outputs.hidden, shown.key] = [undefined, true, ""];
      shown.life.abort();
      render(header);
      render(overview, empty("unknown", "There is no such pipeline", sentence(problem.message)));
    },
  );
  refresh();
  return showOutput;
}

/** @param {Status} s @param {() => unknown} changed */
function heading(s, changed) {
  return [
    h(
      "div",
      {},
      h("div", { class: "row" }, h("h1", {}, s.name), stateBadge(s.state), slaBadge(s.sla)),
      h("p", { class: "muted" }, s.description ?? s.computes),
      h(
        "div",
        { class: "row" },
        s.owner && h("a", { class: "chip", href: link("pipelines", { q: s.owner }) }, `Owner: ${s.owner}`),
        h("span", { class: "chip" }, `${s.plugin}, revision ${s.revision}`),
        s.shard_count !== undefined && h("span", { class: "chip" }, `${s.shard_count} shards`),
        labelChips(s.labels),
      ),
    ),
    h(
      "div",
      { class: "row" },
      h("a", { class: "button", href: lineageLink(`pipeline:${s.name}`) }, icon("lineage"), "Lineage"),
      controlButton(s, changed),
    ),
  ];
}

/** @param {Status} status */
function explanation(status) {
  const byTopic = [...Map.groupBy(status.explanation, (s) => s.topic)];
  /** @param {boolean} waiting */
  const column = (waiting) =>
    h(
      "dl",
      { class: "facts" },
      byTopic
        .filter(([topic]) => ["window", "why", "fix"].includes(topic) === waiting)
        .map(([topic, sentences]) => [
          h("dt", {}, topics[topic] ?? topic),
          h(
            "dd",
            { "data-topic": topic },
            sentences.map((s) => h("p", {}, sentence(s.text))),
          ),
        ]),
    );
  return h("div", { class: "explanation" }, column(true), column(false));
}

/** @param {Sample[]} list oldest first @param {string} kind */
function samples(list, kind) {
  if (!list.length) return empty("ok", `Nothing ${kind} since the pipeline last started`);
  /** @param {Sample} s */
  const item = (s) =>
    h(
      "li",
      {},
      h(
        "div",
        { class: "row" },
        h("strong", {}, s.reason),
        h(
          "small",
          {},
          s.start && s.end
            ? `key ${s.key ?? ""}, ${instant(s.start)} to ${instant(s.end)}`
            : [s.source, `sequence ${s.position}`, s.subject].filter(Boolean).join(", "),
        ),
      ),
      s.payload && h("pre", {}, s.payload),
    );
  return h("ul", { class: "samples" }, list.toReversed().map(item));
}

/** @param {HTMLElement} root @param {string} path @param {AbortSignal} signal */
async function showSpec(root, path, signal) {
  try {
    const { spec, redacted } = (await get(`${path}/revisions`, {}, signal)).revisions.at(-1);
    render(
      root,
      redacted && notice("paused", sentence("The read token does not show `plugin.config`.")),
      h("pre", { class: "spec" }, spec),
    );
  } catch (error) {
    if (!signal.aborted) render(root, notice("failing", /** @type {Error} */ (error).message));
  }
}
