// Draws a view of the lineage graph. Nodes and edges are links, to the same page with their details.

import { classes, h, render, svg } from "./dom.js";
import { count, nanoseconds, rate } from "./format.js";
import { icon } from "./icons.js";
import { arrange, moreKey, shapeOf } from "./layout.js";
import { healthWord, slaBadge, titleOf, typeTile, typeWord } from "./parts.js";
import { amended, here } from "./route.js";
import { viewport } from "./viewport.js";

/** @import { GraphEdge, GraphNode, More, View } from "./types.js" */
/** @import { Box, Plan, Point } from "./layout.js" */

export function graph() {
  const port = viewport();
  /** @type {Plan | undefined} */
  let plan;
  let drawn = { chosen: "", shape: "" };
  let expanded = "";
  port.surface.addEventListener("keydown", moveFocus);

  /** @param {View} view */
  function draw(view) {
    const { query } = here();
    const [before, chosen, shape] = [plan, query.get("node") ?? "", shapeOf(view)];
    if (!plan || shape !== drawn.shape) plan = arrange(view, port.scroller.clientWidth, port.scroller.clientHeight);
    const { boxes, wires, width, height } = plan;
    const [shownNode, shownEdge] = [query.get("show"), query.get("edge")];
    const lit = (/** @type {GraphEdge} */ e) => e.id === shownEdge || e.from === shownNode || e.to === shownNode;
    const names = new Map(view.nodes.map((n) => [n.id, titleOf(n)]));
    const more = view.more ?? [];
    render(
      port.surface,
      svg(
        "svg",
        { width, height, "aria-hidden": "true" },
        svg("defs", {}, arrowhead("arrow"), arrowhead("arrow-lit")),
        more.map((m) => svg("path", { class: "wire more", d: wires.get(moreKey(m))?.path })),
        view.edges.map((e) => wire(e, wires.get(e.id)?.path, lit(e))),
      ),
      view.nodes.toSorted((a, b) => a.depth - b.depth).map((n) => nodeCard(n, boxes.get(n.id), n.id === chosen, n.id === shownNode)),
      more.map((m) => moreLink(m, boxes.get(moreKey(m)), names.get(m.node), () => (expanded = m.node))),
      view.edges.map((e) => edgeLabel(e, wires.get(e.id), `${names.get(e.from)} to ${names.get(e.to)}`, e.id === shownEdge)),
    );
    const anchor = boxes.has(expanded) ? expanded : chosen;
    const start = { x: width / 2, y: 0 };
    if (chosen !== drawn.chosen || !before) port.open(plan, boxes.get(chosen) ?? start);
    else if (plan !== before) port.resize(plan, before.boxes.get(anchor) ?? start, boxes.get(anchor) ?? start);
    drawn = { chosen, shape };
  }

  return { element: h("section", { class: "graph", "aria-label": "Lineage graph" }, port.scroller, port.controls), draw };
}

/** @param {string} id */
function arrowhead(id) {
  const marker = {
    id,
    viewBox: "0 0 8 8",
    refX: 7.5,
    refY: 4,
    markerWidth: 8,
    markerHeight: 8,
    markerUnits: "userSpaceOnUse",
    orient: "auto",
  };
  return svg("marker", marker, svg("path", { d: "M0 0l8 4-8 4z" }));
}

/** @param {GraphEdge} e */
const edgeLink = (e) => amended({ edge: e.id, show: null });

/** @param {GraphEdge} e @param {string | undefined} d @param {boolean} lit */
function wire(e, d, lit) {
  const kind = classes("wire", e.type === "runs" && "runs", e.cycle && "cycle", lit && "lit");
  return svg("a", { href: edgeLink(e), tabindex: -1 }, svg("path", { class: "reach", d }), svg("path", { class: kind, d }));
}

/** @param {Box} box */
const placed = (box) => ({
  left: `${box.x - box.width / 2}px`,
  top: `${box.y - box.height / 2}px`,
  width: `${box.width}px`,
  height: `${box.height}px`,
});

/** Drops the scheme of a URL, and then the middle of what is still too long for a node. @param {string} cluster */
function shortened(cluster) {
  const most = 24;
  const letters = [...(cluster.length > most ? cluster.replace(/^\w+:\/\//, "") : cluster)];
  return letters.length > most ? [...letters.slice(0, most / 2), "…", ...letters.slice(1 - most / 2)].join("") : letters.join("");
}

/** @param {GraphNode} n @param {Box | undefined} box @param {boolean} chosen @param {boolean} shown */
function nodeCard(n, box, chosen, shown) {
  const health = n.health && healthWord(n.health);
  return h(
    "a",
    {
      class: classes("node", chosen && "chosen"),
      href: amended({ show: n.id, edge: null }),
      title: [n.name, n.cluster, n.reason].filter(Boolean).join("\n"),
      style: box && placed(box),
      "aria-current": shown && "true",
      "data-key": n.id,
      "data-health": n.health,
    },
    typeTile(n.type),
    h(
      "span",
      { class: "titles" },
      h("bdi", { class: "name" }, n.name),
      // On a line of its own, since it may be all that tells two nodes apart and a long name would push it out.
      n.cluster && h("small", { class: "cluster" }, `@${shortened(n.cluster)}`),
      h("small", {}, [typeWord(n.type), n.owner].filter(Boolean).join(" · ")),
    ),
    n.health && h("span", { class: `health ${n.health}`, role: "img", "aria-label": health, title: health }, icon(n.health)),
    slaBadge(n.sla),
  );
}

/** @param {More} m @param {Box | undefined} box @param {string | undefined} name @param {() => unknown} onclick */
function moreLink(m, box, name, onclick) {
  const href = amended({ expand: [...here().query.getAll("expand"), m.expand] });
  const title = `Show more of what is ${m.direction}stream of ${name}`;
  return h(
    "a",
    { class: "more-link", href, title, onclick, style: box && placed(box), "data-key": moreKey(m) },
    icon("plus"),
    `${count(m.count)} more`,
  );
}

/** @param {GraphEdge} e @param {Point | undefined} at @param {string} ends @param {boolean} shown */
function edgeLabel(e, at, ends, shown) {
  const figures = [e.throughput !== undefined && rate(e.throughput), e.latency_ns !== undefined && nanoseconds(e.latency_ns)].filter(
    Boolean,
  );
  const text = figures.join(" · ") || e.type;
  return h(
    "a",
    {
      class: classes("edge-label", figures.length > 0 && "measured"),
      href: edgeLink(e),
      style: at && { left: `${at.x}px`, top: `${at.y}px` },
      "aria-label": `${ends}${e.cycle ? ", on a cycle" : ""}: ${text}`,
      "aria-current": shown && "true",
      "data-key": `edge ${e.id}`,
    },
    e.cycle && icon("cycle"),
    text,
  );
}

/** @type {Record<string, Point>} */
const arrows = { ArrowLeft: { x: -1, y: 0 }, ArrowRight: { x: 1, y: 0 }, ArrowUp: { x: 0, y: -1 }, ArrowDown: { x: 0, y: 1 } };

/** An arrow key goes to the nearest link that lies that way. @param {KeyboardEvent} event */
function moveFocus(event) {
  const [way, from] = [arrows[event.key], event.target];
  if (!way || event.altKey || event.metaKey || !(from instanceof HTMLElement)) return;
  event.preventDefault();
  const middle = (/** @type {Element} */ e) => {
    const r = e.getBoundingClientRect();
    return { x: r.x + r.width / 2, y: r.y + r.height / 2 };
  };
  const origin = middle(from);
  let best = { link: from, cost: Number.POSITIVE_INFINITY };
  for (const link of from.parentElement?.children ?? []) {
    const p = middle(link);
    const [dx, dy] = [p.x - origin.x, p.y - origin.y];
    const ahead = dx * way.x + dy * way.y;
    const cost = ahead + 2 * Math.abs(dx * way.y - dy * way.x);
    if (link instanceof HTMLElement && ahead > 1 && cost < best.cost) best = { link, cost };
  }
  best.link.focus();
}
