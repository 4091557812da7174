// The list of pipelines, those in most trouble first. The host filters by ?q and ?group, and cuts out ?page.

import { get } from "./api.js";
import { controlButton } from "./control.js";
import { h, render } from "./dom.js";
import { count, nanoseconds } from "./format.js";
import { icon } from "./icons.js";
import { empty, sentence, slaBadge, stateBadge, tab } from "./parts.js";
import { poll } from "./poll.js";
import { amended, here, pipelineLink } from "./route.js";

/** @import { FleetPage, FleetRow } from "./types.js" */

const groups = { trouble: "In trouble", healthy: "Healthy", paused: "Paused", complete: "Complete" };

/** @type {import("./main.js").Page} */
export function fleetPage(root, life) {
  const tabs = h("nav", { class: "tabs", "aria-label": "Groups" });
  const body = h("div");
  const filter = h("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter by name, owner or label",
    "aria-label": "Filter the pipelines",
    oninput: () => {
      history.replaceState(null, "", amended({ q: filter.value, page: null }));
      clearTimeout(typing);
      typing = setTimeout(refresh, 150);
    },
  });
  let typing = 0;
  root.append(
    h(
      "div",
      { class: "page" },
      h(
        "header",
        {},
        h("div", {}, h("h1", {}, "Pipelines"), h("p", { class: "muted" }, "Those in most trouble come first.")),
        h("div", { class: "field filter" }, icon("search"), filter),
      ),
      h("section", { class: "card" }, tabs, body),
    ),
  );

  const refresh = poll(
    life,
    2000,
    async (signal) => {
      const { query } = here();
      const group = query.get("group");
      /** @type {FleetPage} */
      const page = await get("v1/console/fleet", { q: query.get("q"), group, page: query.get("page") }, signal);
      const total = Object.values(page.groups).reduce((a, b) => a + b, 0);
      render(
        tabs,
        tab(amended({ group: null, page: null }), !group, "All", count(total)),
        Object.entries(groups).map(([key, text]) =>
          tab(amended({ group: key, page: null }), key === group, text, count(page.groups[key] ?? 0)),
        ),
      );
      if (page.rows.length) render(body, table(page.rows, refresh), page.pages > 1 && pager(page));
      else if (group || query.get("q")) render(body, empty("search", "No pipeline matches"));
      else render(body, empty("pipeline", "No pipelines yet", sentence("`wasmark apply -f FILE` adds one.")));
    },
    (problem) => render(body, empty("failing", problem.message)),
  );

  return () => {
    filter.value = here().query.get("q") ?? "";
    refresh();
  };
}

/** @param {FleetRow[]} rows @param {() => unknown} changed */
function table(rows, changed) {
  /** @param {FleetRow} p */
  const row = (p) =>
    h(
      "tr",
      { "data-key": p.name },
      h(
        "th",
        { scope: "row" },
        h("a", { class: "name", href: pipelineLink(p.name) }, p.name),
        p.trouble ? h("small", { class: "trouble" }, icon("warning"), p.trouble) : h("small", {}, p.description),
      ),
      h("td", {}, h("div", { class: "row" }, stateBadge(p.state), p.state !== "paused" && slaBadge(p.sla))),
      h("td", { class: "wide" }, h("bdi", { class: "owner" }, p.owner ?? "–")),
      h("td", { class: "number wide" }, p.watermark ? nanoseconds(p.behind_ns ?? 0) : "–"),
      [p.counts?.records, p.counts?.late, p.counts?.rejected].map((n) =>
        h("td", { class: "number wider" }, n === undefined ? "–" : count(n)),
      ),
      h("td", { class: "action" }, controlButton(p, changed)),
    );
  const head = h(
    "tr",
    {},
    h("th", {}, "Pipeline"),
    h("th", {}, "State"),
    h("th", { class: "wide" }, "Owner"),
    h("th", { class: "number wide", title: "How far the watermark trails the clock" }, "Delay"),
    ["Records", "Late", "Rejected"].map((text) => h("th", { class: "number wider" }, text)),
    h("td"),
  );
  return h("table", { class: "fleet" }, h("thead", {}, head), h("tbody", {}, rows.map(row)));
}

/** @param {FleetPage} at */
function pager({ page, pages }) {
  /** @param {string} text @param {number} to */
  const step = (text, to) => h("a", { class: "button", href: to >= 1 && to <= pages && amended({ page: to }) }, text);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", { class: "muted" }, `Page ${page} of ${pages}`),
    step("Previous", page - 1),
    step("Next", page + 1),
  );
}
