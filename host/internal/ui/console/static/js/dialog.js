import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * Shows a modal dialog until it is answered or the page changes.
 * @param {Child} title @param {Child} body @param {string} [action] the button that says yes
 * @returns {Promise<boolean>} whether the action was chosen
 */
export function ask(title, body, action) {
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
