import { putModule, session } from "./api.js";
import { h, render } from "./dom.js";
import { bytes } from "./format.js";
import { icon } from "./icons.js";
import { notice, sentence } from "./parts.js";

/** @import { Inspection } from "./types.js" */

// As limit.PluginBytes. The host hangs up on a request that is far larger, and a browser then hides the reason.
const mostBytes = 32 << 20;

/** @param {(ref: string) => unknown} uploaded */
export function uploadForm(uploaded) {
  const file = h("input", { id: "module", type: "file", accept: ".wasm", required: true, onchange });
  const chosen = h("span", {}, "Choose a .wasm file, or drop it here");
  const name = h("input", { id: "name", required: true, placeholder: "fraud-score", autocomplete: "off", spellcheck: "false" });
  const version = h("input", { id: "version", required: true, placeholder: "1.0.0", autocomplete: "off", spellcheck: "false" });
  const outcome = h("div", { class: "outcome", role: "status" });
  const submit = h("button", { class: "primary" }, "Upload");

  function onchange() {
    const module = file.files?.[0];
    render(chosen, module ? `${module.name} (${bytes(module.size)})` : "Choose a .wasm file, or drop it here");
    name.value ||= module?.name.replace(/\.wasm$/, "").replace(/[^\w-]+/g, "-") ?? "";
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const module = file.files?.[0];
    if (!module) return;
    if (module.size > mostBytes)
      return render(outcome, notice("failing", `The module has ${bytes(module.size)}, and the limit is ${bytes(mostBytes)}.`));
    submit.disabled = true;
    render(outcome, notice("busy", "Checking and compiling the module…"));
    try {
      /** @type {Inspection} */
      const plugin = await putModule(`v1/plugins/${encodeURIComponent(`${name.value.trim()}@${version.value.trim()}`)}`, module);
      render(outcome, notice("ok", plugin.created ? `${plugin.ref} is stored.` : `${plugin.ref} was already this module.`));
      uploaded(plugin.ref);
    } catch (error) {
      render(outcome, notice("failing", sentence(/** @type {Error} */ (error).message)));
    }
    submit.disabled = false;
  }

  const allowed = session.role === "admin";
  if (!allowed) render(outcome, notice("paused", "This needs the admin token."));
  return h(
    "form",
    { class: "card padded", onsubmit },
    h("h2", {}, "Upload a plugin"),
    h(
      "fieldset",
      { disabled: !allowed },
      h("label", { class: "drop" }, icon("upload"), chosen, file),
      h("div", { class: "pair" }, h("label", {}, "Name", name), h("label", {}, "Version", version)),
      outcome,
      submit,
    ),
  );
}
