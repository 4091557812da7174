// One pipeline's page. ?tab chooses its results, its late or rejected records, a key, its plugin's log, or its spec.

import { get } from "./api.js";
import { charts } from "./charts.js";
import { controlButton } from "./control.js";
import { h, render } from "./dom.js";
import { bytes, count } from "./format.js";
import { icon } from "./icons.js";
import { keySearch } from "./key.js";
import { logList } from "./logs.js";
import { outputCount, outputList } from "./outputs.js";
import { empty, labelChips, notice, sentence, slaBadge, stateBadge, tab } from "./parts.js";
import { loadOnce, poll } from "./poll.js";
import { amended, here, lineageLink, link } from "./route.js";
import { timeline } from "./timeline.js";

/** @import { Kind } from "./outputs.js" */
/** @import { Status } from "./types.js" */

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
  largest: "Largest",
  tables: "Tables",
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
  /** @type {((status: Status) => void) | undefined} */
  let updateList;
  life.addEventListener("abort", () => shown.life.abort());

  function showOutput() {
    if (!status) return;
    const chosen = here().query.get("tab") ?? "results";
    const current = status;
    // A count is not known until the pipeline's state is loaded.
    const tally = (/** @type {Kind} */ kind) => current.counts && count(outputCount(current, kind));
    render(
      tabs,
      tab(amended({ tab: null }), chosen === "results", "Results", tally("results")),
      tab(amended({ tab: "late" }), chosen === "late", "Late", tally("late")),
      tab(amended({ tab: "rejected" }), chosen === "rejected", "Rejected", tally("rejected")),
      tab(amended({ tab: "key" }), chosen === "key", "Key"),
      tab(amended({ tab: "logs" }), chosen === "logs", "Logs"),
      tab(amended({ tab: "spec" }), chosen === "spec", "Spec"),
    );
    const key = `${chosen} ${status.generation} ${status.revision}`;
    if (key !== shown.key) {
      shown.life.abort();
      shown = { key, life: new AbortController() };
      output.replaceChildren();
      updateList = undefined;
      if (chosen === "spec") showSpec(output, path, shown.life.signal);
      else if (chosen === "key") keySearch(output, name, shown.life.signal);
      else if (chosen === "logs") logList(output, path, shown.life.signal);
      else if (chosen === "results" || chosen === "late" || chosen === "rejected")
        updateList = outputList(output, chosen, status, shown.life.signal);
    }
    updateList?.(status);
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
          h("header", {}, h("h2", {}, "Event time"), h("small", {}, `${stateSize(status)} · times in UTC`)),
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
      render(
        overview,
        empty("unknown", problem.status === 404 ? "There is no such pipeline" : "It cannot be shown", sentence(problem.message)),
      );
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

/** @param {HTMLElement} root @param {string} path @param {AbortSignal} life */
function showSpec(root, path, life) {
  loadOnce(
    life,
    async (signal) => {
      const { spec, redacted } = (await get(`${path}/revisions`, {}, signal)).revisions.at(-1);
      render(
        root,
        redacted && notice("paused", sentence("The read token does not show `plugin.config`.")),
        h("pre", { class: "spec" }, spec),
      );
    },
    (error) => render(root, notice("failing", error.message)),
  );
}

/** @param {Status} status */
function stateSize(status) {
  const total = `${bytes(status.state_bytes)} of state`;
  return status.state_disk_bytes > 0 ? `${total}, ${bytes(status.state_disk_bytes)} of it on disk` : total;
}
