// Pausing and resuming a pipeline.

import { get, post, session } from "./api.js";
import { impact } from "./details.js";
import { h, render } from "./dom.js";
import { icon } from "./icons.js";
import { notice, sentence } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Detail, Pipeline } from "./types.js" */

/** @param {Pipeline} p @param {() => unknown} changed */
export function controlButton(p, changed) {
  if (p.state === "complete") return null;
  const halted = p.state === "paused" || p.state === "stopped";
  const verb = halted ? "Resume" : "Pause";
  const allowed = session.role === "admin";
  const onclick = async () => {
    if (!halted && !(await confirmPause(p.name))) return;
    try {
      await post(`v1/pipelines/${p.name}/${verb.toLowerCase()}`);
    } catch (error) {
      await ask(`${p.name} is unchanged`, notice("failing", sentence(/** @type {Error} */ (error).message)));
    }
    changed();
  };
  const attributes = {
    type: "button",
    onclick,
    disabled: !allowed,
    title: !allowed && "This needs the admin token",
    "aria-label": `${verb} ${p.name}`,
  };
  return h("button", attributes, icon(halted ? "play" : "pause"), h("span", {}, verb));
}

/** @param {string} name */
function confirmPause(name) {
  const affected = h("div", {}, h("p", { class: "muted" }, "Looking downstream…"));
  get("v1/lineage/node", { id: `pipeline:${name}` }).then(
    (/** @type {Detail} */ detail) => render(affected, impact(detail.affected)),
    (error) => render(affected, notice("warning", error.message)),
  );
  const effect = "It takes a checkpoint and reads no further, so no window closes until you resume it. Its input waits in the stream.";
  return ask(`Pause ${name}?`, [h("p", {}, effect), h("h3", {}, "Who is affected"), affected], "Pause");
}

/** @param {string} title @param {Child} body @param {string} [action] @returns {Promise<boolean>} whether the action was chosen */
function ask(title, body, action) {
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("h2", { id: "question" }, title), body);
  dialog.append(
    h(
      "footer",
      {},
      h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, action ? "Cancel" : "Close"),
      action && h("button", { type: "button", class: "primary", onclick: () => dialog.close("yes") }, action),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  const open = new AbortController();
  addEventListener("hashchange", () => dialog.close(), { signal: open.signal });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      open.abort();
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
