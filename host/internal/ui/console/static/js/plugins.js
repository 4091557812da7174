// The plugins page: the registry, what ?ref says of itself, and the upload.

import { get, timeouts } from "./api.js";
import { h, render } from "./dom.js";
import { ago, bytes, count, counted, instant } from "./format.js";
import { empty, facts, sentence } from "./parts.js";
import { loadOnce, poll } from "./poll.js";
import { here, link, pipelineLink } from "./route.js";
import { uploadForm } from "./upload.js";

/** @import { Inspection, Plugin } from "./types.js" */

const listedUsers = 20;

/** @type {Map<string, string>} by digest */
const aliases = new Map();

/** A module that came with a pipeline has no name, and goes by what that pipeline calls it. @param {Plugin} p @param {AbortSignal} signal */
async function learnAlias(p, signal) {
  if (p.ref !== p.digest || !p.used_by || aliases.has(p.digest)) return;
  const user = await get(`v1/pipelines/${p.used_by[0]}`, {}, signal).catch(() => undefined);
  if (user?.digest === p.digest) aliases.set(p.digest, user.plugin);
}

/** As much of it as names a plugin. @param {Plugin} p */
const shortDigest = (p) => p.digest.slice(0, "sha256:".length + 12);

/** @param {Plugin} p */
const titleOf = (p) => (p.ref === p.digest ? (aliases.get(p.digest) ?? "Unnamed") : p.ref);

/** @type {import("./main.js").Page} */
export function pluginsPage(root, life) {
  const list = h("section", { class: "card" });
  const inspection = h("section", { class: "card padded inspection", "aria-live": "polite", hidden: true });
  /** @type {Plugin[] | undefined} */
  let plugins;
  /** @type {Inspection | undefined} */
  let inspected;
  let inspecting = new AbortController();

  /** A module never changes, but who uses it does. The panel takes that from the list, so that the two agree. */
  function showInspection() {
    if (!inspected) return;
    const { digest } = inspected;
    const listed = plugins?.find((p) => p.digest === digest);
    render(inspection, describe({ ...inspected, used_by: plugins ? listed?.used_by : inspected.used_by }));
  }

  const refreshList = poll(
    life,
    4000,
    async (signal) => {
      /** @type {Plugin[]} */
      const latest = (await get("v1/plugins", {}, signal)).plugins;
      await Promise.all(latest.map((p) => learnAlias(p, signal)));
      if (signal.aborted) return;
      const isInspected = (/** @type {Plugin} */ p) => p.ref === inspected?.ref;
      const deleted = plugins?.some(isInspected) && !latest.some(isInspected);
      plugins = latest;
      render(list, table(plugins));
      if (deleted) inspect();
      else showInspection();
    },
    (problem) => render(list, empty("failing", problem.message)),
  );

  function inspect() {
    const ref = here().query.get("ref");
    inspecting.abort();
    [inspecting, inspected, inspection.hidden] = [new AbortController(), undefined, !ref];
    if (!ref) return;
    render(inspection, h("p", { class: "muted" }, "Inspecting…"));
    loadOnce(
      AbortSignal.any([life, inspecting.signal]),
      async (signal) => {
        inspected = await get(`v1/plugins/${encodeURIComponent(ref)}`, {}, signal, timeouts.compile);
        showInspection();
      },
      (error) => render(inspection, empty("unknown", "It cannot be inspected", sentence(error.message))),
    );
  }

  const upload = uploadForm((ref) => life.aborted || location.assign(link("plugins", { ref })));
  root.append(
    h(
      "div",
      { class: "page" },
      h(
        "header",
        {},
        h(
          "div",
          {},
          h("h1", {}, "Plugins"),
          h("p", { class: "muted" }, "The Wasm modules that read records and aggregate them. A version never changes."),
        ),
      ),
      h("div", { class: "plugins" }, h("div", { class: "stack" }, list, inspection), upload),
    ),
  );
  return () => {
    refreshList();
    inspect();
  };
}

/** @param {Plugin[]} plugins */
function table(plugins) {
  if (!plugins.length) return empty("plugin", "No plugins yet", sentence("Upload one. `builtin:stats` is always there."));
  const chosen = here().query.get("ref");
  /** @param {Plugin} p */
  const row = (p) =>
    h(
      "tr",
      { "data-key": p.ref, "aria-current": p.ref === chosen && "true" },
      h(
        "th",
        { scope: "row" },
        h("a", { class: "name", href: link("plugins", { ref: p.ref }) }, titleOf(p)),
        h("small", { class: "mono" }, shortDigest(p)),
      ),
      h("td", {}, p.used_by ? counted(p.used_by.length, "pipeline") : "Unused"),
      h("td", { class: "number wide" }, bytes(p.bytes)),
      h("td", { class: "number wide" }, p.pushed ? ago(p.pushed) : "–"),
    );
  const head = h(
    "tr",
    {},
    h("th", {}, "Plugin"),
    h("th", {}, "Used by"),
    h("th", { class: "number wide" }, "Size"),
    h("th", { class: "number wide" }, "Uploaded"),
  );
  return h("table", {}, h("thead", {}, head), h("tbody", {}, plugins.map(row)));
}

/** @param {Inspection} p */
function describe(p) {
  const users = p.used_by ?? [];
  const links = users.map((name) => h("a", { href: pipelineLink(name) }, name));
  const rest = links.splice(listedUsers);
  const more = rest.length > 0 && h("details", {}, h("summary", {}, `and ${count(rest.length)} more`), h("div", { class: "row" }, rest));
  return [
    h("h2", {}, titleOf(p)),
    facts([
      ["Calls itself", p.name],
      ["Digest", h("code", {}, p.digest)],
      ["Size", bytes(p.bytes)],
      ["Uploaded", p.pushed && `${instant(p.pushed).slice(0, 19)} UTC`],
      ["Windows", p.merge ? "Tumbling, calendar, sliding, cumulative and session" : "Tumbling and calendar only, as it cannot merge"],
      ["Upgrades", p.migrate ? "It can migrate another version's open windows" : "It cannot migrate another version's open windows"],
      ["Used by", users.length ? [h("div", { class: "row" }, links), more] : "No pipeline"],
      ["To use it", h("code", {}, `ref: ${p.ref === p.digest ? shortDigest(p) : p.ref}`)],
    ]),
  ];
}
