// The lineage page: the graph around ?node, with the details of ?show (a node) or ?edge beside it.

import { get } from "./api.js";
import { details } from "./details.js";
import { h, render } from "./dom.js";
import { counted } from "./format.js";
import { graph } from "./graph.js";
import { empty, notice, sentence, titleOf } from "./parts.js";
import { poll } from "./poll.js";
import { amended, here } from "./route.js";

/** @import { Detail, FleetPage, Found, View } from "./types.js" */

const every = 2000;
const wholeUpTo = 25;

/** @type {import("./main.js").Page} */
export function lineagePage(root, life) {
  const { element, draw } = graph();
  const caption = h("div", { class: "caption" });
  const panel = h("aside", { class: "panel", "aria-label": "Details", hidden: true });
  element.prepend(caption);
  root.append(h("div", { class: "lineage" }, element, panel));
  /** @type {View | undefined} */
  let view;
  /** @type {Detail | undefined} */
  let detail;
  let asked = { graph: "", detail: "" };

  /** @param {string} id */
  function nameOf(id) {
    const node = view?.nodes.find((n) => n.id === id);
    return node ? titleOf(node) : id;
  }
  const showDetail = () => detail && render(panel, details(detail, nameOf));

  /** @param {HTMLElement} reason */
  function showNoGraph(reason) {
    view = undefined;
    element.classList.add("blank");
    render(caption, reason);
  }

  /** Without a node, a small graph is shown whole, and a large one from the pipeline in most trouble. @param {AbortSignal} signal */
  async function overview(signal) {
    const { total, hits } = /** @type {Found} */ (await get("v1/lineage/search", { limit: 1 }, signal));
    if (total > wholeUpTo) {
      const [worst] = /** @type {FleetPage} */ (await get("v1/console/fleet", {}, signal)).rows;
      location.replace(amended({ node: worst ? `pipeline:${worst.name}` : hits[0]?.id }));
    } else if (total > 0) {
      return get("v1/lineage", {}, signal);
    } else {
      showNoGraph(
        empty(
          "lineage",
          "Nothing to draw yet",
          sentence("Pipelines and streams appear here by themselves. `wasmark apply -f FILE` adds one."),
        ),
      );
    }
  }

  const refreshGraph = poll(
    life,
    every,
    async (signal) => {
      const { query } = here();
      const node = query.get("node");
      view = await (node ? get("v1/lineage/graph", { node, expand: query.getAll("expand") }, signal) : overview(signal));
      if (!view) return;
      view = withoutOtherPlugins(view, node);
      element.classList.remove("blank");
      render(
        caption,
        h("h1", {}, node ? nameOf(node) : "Everything"),
        h("small", {}, node ? extent(view) : `${counted(view.nodes.length, "node")}. Click one to see how it is made.`),
        view.notes?.map((note) => notice("warning", sentence(note))),
      );
      draw(view);
      showDetail();
    },
    (problem) => showNoGraph(empty("unknown", "It is not in the graph", sentence(problem.message))),
  );

  const refreshDetail = poll(
    life,
    every,
    async (signal) => {
      const { query } = here();
      const [node, edge] = [query.get("show"), query.get("edge")];
      if (!node && !edge) return;
      detail = await get(edge ? "v1/lineage/edge" : "v1/lineage/node", { id: edge ?? node }, signal);
      showDetail();
    },
    (problem) => {
      detail = undefined;
      render(panel, empty("unknown", "No details", sentence(problem.message)));
    },
  );

  addEventListener(
    "keydown",
    (event) => {
      if (event.key === "Escape" && !(event.target instanceof HTMLInputElement)) location.assign(amended({ show: null, edge: null }));
    },
    { signal: life },
  );

  return () => {
    const { query } = here();
    const before = asked;
    asked = { graph: JSON.stringify([query.get("node"), query.getAll("expand")]), detail: query.get("edge") ?? query.get("show") ?? "" };
    panel.hidden = !asked.detail;
    if (asked.detail !== before.detail) {
      detail = undefined;
      panel.replaceChildren();
      refreshDetail();
    }
    if (asked.graph !== before.graph) refreshGraph();
    else if (view) draw(view);
  };
}

/** One plugin often serves every pipeline, and its edges would cross all others. @param {View} view @param {string | null} chosen */
function withoutOtherPlugins(view, chosen) {
  const edges = view.edges.filter((e) => e.type !== "runs" || e.from === chosen || e.to === chosen);
  const joined = new Set([chosen, ...edges.map((e) => e.from)]);
  const nodes = view.nodes.filter((n) => n.type !== "plugin" || joined.has(n.id));
  return { ...view, edges, nodes, more: view.more?.filter((m) => nodes.some((n) => n.id === m.node)) };
}

/** @param {View} view */
function extent({ nodes, more }) {
  const side = (/** @type {number} */ sign) => nodes.filter((n) => Math.sign(n.depth) === sign).length;
  return `${side(-1)} upstream, ${side(1)} downstream${more?.length ? ", and more" : ""}`;
}
