// The lineage page: the graph around ?node, with the details of ?show (a node) or ?edge beside it.

import { get } from "./api.js";
import { details } from "./details.js";
import { h, render } from "./dom.js";
import { counted } from "./format.js";
import { graph } from "./graph.js";
import { empty, notice, sentence } from "./parts.js";
import { poll } from "./poll.js";
import { amended, here, lineageLink } from "./route.js";

/** @import { Detail, FleetPage, Found, View } from "./types.js" */

const every = 2000;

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

  const nameOf = (/** @type {string} */ id) => view?.nodes.find((n) => n.id === id)?.name ?? id;
  const showDetail = () => detail && render(panel, details(detail, nameOf));

  /** @param {HTMLElement} reason */
  function showNoGraph(reason) {
    view = undefined;
    element.classList.add("blank");
    render(caption, reason);
  }

  /** Starts at the pipeline in most trouble, or else at anything. @param {AbortSignal} signal */
  async function chooseStart(signal) {
    const [worst] = /** @type {FleetPage} */ (await get("v1/console/fleet", {}, signal)).rows;
    const id = worst ? `pipeline:${worst.name}` : /** @type {Found} */ (await get("v1/lineage/search", { limit: 1 }, signal)).hits[0]?.id;
    if (id) location.replace(innerWidth > 800 ? lineageLink(id) : amended({ node: id }));
    else
      showNoGraph(
        empty(
          "lineage",
          "Nothing to draw yet",
          sentence("Pipelines and streams appear here by themselves. `wasmark apply -f FILE` adds one."),
        ),
      );
  }

  const refreshGraph = poll(
    life,
    every,
    async (signal) => {
      const { query } = here();
      const node = query.get("node");
      if (!node) return chooseStart(signal);
      view = /** @type {View} */ (await get("v1/lineage/graph", { node, expand: query.getAll("expand") }, signal));
      element.classList.remove("blank");
      const side = (/** @type {number} */ sign) => view?.nodes.filter((n) => Math.sign(n.depth) === sign).length ?? 0;
      render(
        caption,
        h("h1", {}, nameOf(node)),
        h("small", {}, `${counted(side(-1), "node")} upstream, ${side(1)} downstream${view.more?.length ? ", and more" : ""}`),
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
