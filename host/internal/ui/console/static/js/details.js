// How a node or an edge is made, and who depends on it.

import { h } from "./dom.js";
import { ago, count, counted, nanoseconds, rate, words } from "./format.js";
import { icon } from "./icons.js";
import { badge, facts, healthWord, labelChips, notice, sentence, slaBadge, titleOf, typeTile, typeWord } from "./parts.js";
import { amended, here, lineageLink, link, pipelineLink } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @import { Detail, Figures, GraphNode, Impact } from "./types.js" */

const listed = 12;

/** @type {Record<string, string>} */
const writeModes = { append: "Appends: what it wrote never changes", upsert: "Updates: a later record replaces an earlier one" };

/** @param {string} title @param {Child[]} children */
const section = (title, ...children) => h("section", { "data-key": title }, h("h3", {}, title), children);

/** @param {Detail} detail @param {(id: string) => string} nameOf */
export function details({ node, edge, logic, spec, use, affected }, nameOf) {
  const properties = Object.entries({ ...node.properties, ...edge?.properties });
  const subjects = (edge ?? node).subjects ?? [];
  return [
    h(
      "header",
      {},
      typeTile(edge ? "edge" : node.type),
      h(
        "div",
        {},
        h("h2", {}, edge ? [h("bdi", {}, nameOf(edge.from)), " → ", h("bdi", {}, nameOf(edge.to))] : h("bdi", {}, node.name)),
        h(
          "small",
          {},
          edge
            ? `${words(edge.type)}${edge.cycle ? ", on a cycle" : ""} · moved by ${titleOf(node)}`
            : [typeWord(node.type), node.cluster].filter(Boolean).join(" · "),
        ),
      ),
      h("a", { class: "button quiet square", href: amended({ show: null, edge: null }), "aria-label": "Close the details" }, icon("close")),
    ),
    h(
      "section",
      { "data-key": "summary" },
      h("div", { class: "row" }, node.health && badge(node.health, healthWord(node.health)), slaBadge(node.sla), labelChips(node.labels)),
      node.description && h("p", {}, node.description),
      node.reason && notice(node.health ?? "unknown", sentence(node.reason)),
      figures(edge ?? node),
      actions(node),
    ),
    section("Who is affected if it breaks", impact(affected)),
    section(
      "How it is made",
      h(
        "p",
        { class: "logic" },
        logic.map((text) => [sentence(text), " "]),
      ),
      facts([
        ["Owner", node.owner],
        ["Contact", node.contact],
        ["Use", use.words],
        ["Writes", node.write_mode && writeModes[node.write_mode]],
        ["Cadence", node.cadence && words(node.cadence)],
        ["SLA", !!node.freshness_ns && `At most ${nanoseconds(node.freshness_ns)} behind`],
        ["Subjects", subjects.map((subject) => h("code", {}, subject))],
        ...properties.map(([name, value]) => /** @type {[string, Child]} */ ([words(name), value])),
      ]),
    ),
    spec && section("Spec", h("pre", { tabindex: 0 }, spec)),
  ];
}

/** @param {Figures} f */
function figures(f) {
  /** @param {string} name @param {string | false | undefined} value */
  const figure = (name, value) => value && h("div", {}, h("small", {}, name), h("strong", {}, value));
  return h(
    "div",
    { class: "figures" },
    figure("Throughput", f.throughput !== undefined && rate(f.throughput)),
    figure("Latency", f.latency_ns !== undefined && nanoseconds(f.latency_ns)),
    figure("Backlog", f.backlog !== undefined && count(f.backlog)),
    figure("Last active", f.last_active && ago(f.last_active)),
  );
}

/** @param {GraphNode} node */
function actions(node) {
  return h(
    "div",
    { class: "row" },
    node.type === "pipeline" && h("a", { class: "button primary", href: pipelineLink(node.name) }, "Open the pipeline"),
    node.type === "plugin" &&
      h("a", { class: "button", href: link("plugins", { ref: node.properties?.digest ?? node.name }) }, "Inspect the plugin"),
    node.id !== here().query.get("node") && h("a", { class: "button", href: lineageLink(node.id) }, icon("lineage"), "Draw from here"),
  );
}

/** @param {Impact} affected */
export function impact({ total, nodes, owners }) {
  if (!total) return h("p", { class: "muted" }, "Nothing is known to be downstream.");
  /** @template T @param {T[]} items @param {string} noun @param {(item: T) => Child} row */
  const list = (items, noun, row) => {
    const rows = items.map((item) => h("li", {}, row(item)));
    const rest = rows.splice(listed);
    return [
      h("ul", {}, rows),
      rest.length > 0 && h("details", {}, h("summary", {}, counted(rest.length, `more ${noun}`)), h("ul", {}, rest)),
    ];
  };
  return h(
    "div",
    { class: "impact" },
    h(
      "div",
      { class: "owners" },
      list(owners, "owner", (o) => [
        h("bdi", { class: "name" }, o.name),
        h("span", { class: "muted" }, o.contacts?.join(", ")),
        h("span", { class: "tally" }, count(o.nodes)),
      ]),
    ),
    h(
      "details",
      { class: "downstream", open: total <= listed / 2 },
      h("summary", {}, `${counted(total, "node")} downstream${total > nodes.length ? `, the nearest ${nodes.length}` : ""}`),
      list(nodes, "node", (n) => [icon(n.type), h("a", { href: lineageLink(n.id) }, titleOf(n)), h("span", { class: "muted" }, n.owner)]),
    ),
  );
}
