import { svg } from "./dom.js";

const ring = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const drum = "M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6";
const frame = "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z";

/** @type {Record<string, string>} Strokes on a grid of 24. */
const paths = {
  pipeline: "M4 5h16l-6 8v5l-4 2v-7z",
  plugin: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  stream: "M3 7c3-3 6 3 9 0s6 3 9 0M3 12c3-3 6 3 9 0s6 3 9 0M3 17c3-3 6 3 9 0s6 3 9 0",
  consumer: "M12 4v10M8 10l4 4 4-4M4 14v5h16v-5",
  service: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  database: `${drum}M5 12c0 4 14 4 14 0`,
  cdc: `${drum}M9 15h6M13 13l2 2-2 2`,
  topic: "M4 6h16M4 12h16M4 18h10",
  job: `${ring}M10 8.5v7l6-3.5z`,
  function: "M17 4c-4 0-5 2-5 8s-1 8-5 8M8 11h8",
  table: `${frame}M3 10h18M10 10v10`,
  view: "M2 12c5-9 15-9 20 0c-5 9-15 9-20 0M9.5 12a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
  dashboard: `${frame}M8 16v-3M12 16V8M16 16v-5`,
  dataset: "M12 4l9 5-9 5-9-5zM3 14l9 5 9-5",
  unknown: `${ring}M9.5 9.5c0-3 5-3 5 0 0 2-2.5 1.5-2.5 4M12 17v.1`,
  ok: `${ring}M8 12.5l3 3 5-6`,
  warning: "M12 3.5l10 17H2zM12 10v4.5M12 17.5v.1",
  failing: "M8 3h8l5 5v8l-5 5H8l-5-5V8zM9 9l6 6M15 9l-6 6",
  paused: `${ring}M10 9v6M14 9v6`,
  busy: `${ring}M12 7v5l3 2`,
  check: "M5 13l5 5 9-12",
  close: "M6 6l12 12M18 6L6 18",
  pause: "M9 5v14M15 5v14",
  play: "M7 5v14l12-7z",
  search: "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5",
  lineage: "M3 9h6v6H3zM15 3h6v6h-6zM15 15h6v6h-6zM9 12h3M15 6h-3v12h3",
  cycle: "M4 9h15l-4-4M20 15H5l4 4",
  edge: "M4 12h16M14 6l6 6-6 6",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  upload: "M12 15V4M8 8l4-4 4 4M4 15v5h16v-5",
  theme: "M20.5 14.5A9 9 0 1 1 9.5 3.5a8 8 0 0 0 11 11z",
  leave: "M10 4H4v16h6M9 12h12M17 8l4 4-4 4",
};

/** @param {string} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: paths[name] ?? paths.unknown }));
}
