// Where the nodes and edges of a view go.

import { Graph, layout } from "../third-party/dagre.esm.js";

/** @import { More, View } from "./types.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box its middle, and its size */
/** @typedef {{width: number, height: number, boxes: Map<string, Box>, wires: Map<string, Point & {path: string}>}} Plan */

const node = { width: 248, height: 54 };
const more = { width: 112, height: 32 };
const label = { width: 116, height: 20 };
const gap = { nodesep: 20, ranksep: 56, edgesep: 12 };
const margin = 32;

/** @param {More} m */
export const moreKey = (m) => `more ${m.direction} ${m.node}`;

/** Equal for views that differ only in their figures. @param {View} view */
export const shapeOf = (view) => JSON.stringify([view.nodes.map((n) => n.id), view.edges.map((e) => e.id), view.more?.map(moreKey)]);

/** A long chain is larger drawn downwards, and a wide fan drawn across. @param {View} view @param {number} width @param {number} height */
function fitsBetterAcross(view, width, height) {
  /** @type {Map<string, number>} */
  const steps = new Map();
  const forward = view.edges.filter((e) => !e.cycle);
  for (let moved = true, round = 0; moved && round < view.nodes.length; round++) {
    moved = false;
    for (const e of forward) {
      const least = (steps.get(e.from) ?? 0) + 1;
      if ((steps.get(e.to) ?? 0) >= least) continue;
      steps.set(e.to, least);
      moved = true;
    }
  }
  const levels = Map.groupBy(view.nodes, (n) => steps.get(n.id) ?? 0);
  const widest = Math.max(...[...levels.values()].map((level) => level.length));
  const across = Math.min(
    width / (levels.size * (node.width + label.width + gap.ranksep)),
    height / (widest * (node.height + gap.nodesep)),
    1,
  );
  const down = Math.min(
    width / (widest * (node.width + gap.nodesep)),
    height / (levels.size * (node.height + label.height + gap.ranksep)),
    1,
  );
  return across >= down;
}

/** @param {View} view @param {number} width of the space for it @param {number} height @returns {Plan} */
export function arrange(view, width, height) {
  const across = fitsBetterAcross(view, width, height);
  const g = new Graph({ multigraph: true });
  g.setGraph({ rankdir: across ? "LR" : "TB", ...gap, marginx: margin, marginy: margin });
  // A cycle is cut where a walk from the first node closes it, so upstream goes first.
  for (const n of view.nodes.toSorted((a, b) => a.depth - b.depth)) g.setNode(n.id, { ...node });
  for (const e of view.edges) g.setEdge(e.from, e.to, { ...label, labelpos: "c" }, e.id);
  for (const m of view.more ?? []) {
    const key = moreKey(m);
    g.setNode(key, { ...more });
    g.setEdge(m.direction === "up" ? key : m.node, m.direction === "up" ? m.node : key, { width: 1, height: 1, labelpos: "c" }, key);
  }
  layout(g);
  // dagre puts siblings last first, so the drawing is mirrored.
  const all = [...g.nodes().map((id) => g.node(id)), ...g.edges().flatMap((e) => [g.edge(e), ...g.edge(e).points])];
  for (const p of new Set(all)) {
    if (across) p.y = g.graph().height - p.y;
    else p.x = g.graph().width - p.x;
  }

  /** @type {Plan} */
  const plan = { width: g.graph().width, height: g.graph().height, boxes: new Map(), wires: new Map() };
  for (const id of g.nodes()) plan.boxes.set(id, g.node(id));
  for (const e of g.edges()) {
    const { x, y, points } = g.edge(e);
    plan.wires.set(e.name ?? "", { x, y, path: curve(g.node(e.v), points.slice(1, -1), g.node(e.w), across) });
  }
  return plan;
}

/** A path that leaves and enters boxes square on, through points. @param {Box} from @param {Point[]} points @param {Box} to @param {boolean} across */
function curve(from, points, to, across) {
  /** @param {Box} box @param {Point} toward */
  const port = (box, toward) => {
    // Ports lean towards their wire, so that the two directions between a pair stay apart.
    const lean = (/** @type {number} */ offset, /** @type {number} */ reach) => Math.max(-reach, Math.min(reach, offset / 4));
    return across
      ? { x: box.x + (Math.sign(toward.x - box.x) * box.width) / 2, y: box.y + lean(toward.y - box.y, box.height / 3) }
      : { x: box.x + lean(toward.x - box.x, box.width / 10), y: box.y + (Math.sign(toward.y - box.y) * box.height) / 2 };
  };
  let at = port(from, points[0] ?? to);
  let path = `M${at.x} ${at.y}`;
  for (const p of [...points, port(to, points.at(-1) ?? from)]) {
    const [x, y] = [(at.x + p.x) / 2, (at.y + p.y) / 2];
    path += across ? `C${x} ${at.y} ${x} ${p.y} ${p.x} ${p.y}` : `C${at.x} ${y} ${p.x} ${y} ${p.x} ${p.y}`;
    at = p;
  }
  return path;
}
