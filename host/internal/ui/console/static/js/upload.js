import { isRefusal, putModule, session } from "./api.js";
import { h, render } from "./dom.js";
import { asSentence, bytes, count } from "./format.js";
import { icon } from "./icons.js";
import { notice, sentence } from "./parts.js";

/** @import { Inspection } from "./types.js" */

// As limit.PluginBytes. The host hangs up on a request that is far larger, and a browser then hides the reason.
const mostBytes = 32 << 20;

/** Says why a file cannot be a module, by its size alone. @param {File} file */
function sizeFault({ name, size }) {
  if (size === 0) return `${name} is empty. Check that its build succeeded.`;
  if (size > mostBytes) return `${name} has ${count(size)} bytes, and the limit is ${count(mostBytes)} (${bytes(mostBytes)}).`;
  return "";
}

/** @param {(ref: string) => unknown} uploaded */
export function uploadForm(uploaded) {
  const file = h("input", { id: "module", type: "file", accept: ".wasm", required: true, onchange });
  const chosen = h("span", {}, "Choose a .wasm file, or drop it here");
  const name = h("input", { id: "name", required: true, placeholder: "fraud-score", autocomplete: "off", spellcheck: "false" });
  const version = h("input", { id: "version", required: true, placeholder: "1.0.0", autocomplete: "off", spellcheck: "false" });
  const outcome = h("div", { class: "outcome", role: "status" });
  const submit = h("button", { class: "primary" }, "Upload");

  // The name follows the file, unless it was typed for this upload.
  let nameIsTyped = false;
  name.oninput = () => {
    nameIsTyped = name.value !== "";
  };

  function onchange() {
    const module = file.files?.[0];
    render(chosen, module ? `${module.name} (${bytes(module.size)})` : "Choose a .wasm file, or drop it here");
    if (!nameIsTyped) name.value = module?.name.replace(/\.wasm$/, "").replace(/[^\w-]+/g, "-") ?? "";
    const fault = module && sizeFault(module);
    render(outcome, fault && notice("failing", fault));
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const module = file.files?.[0];
    if (!module) return;
    const fault = sizeFault(module);
    if (fault) return render(outcome, notice("failing", fault));
    const ref = `${name.value.trim()}@${version.value.trim()}`;
    submit.disabled = true;
    render(outcome, notice("busy", "Checking and compiling the module…"));
    try {
      /** @type {Inspection} */
      const plugin = await putModule(`v1/plugins/${encodeURIComponent(ref)}`, module);
      render(outcome, notice("ok", plugin.created ? `${plugin.ref} is stored.` : `${plugin.ref} was already this module.`));
      nameIsTyped = false;
      uploaded(plugin.ref);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      const unknown = `It is not known whether ${ref} is stored. ${asSentence(message)} It is safe to upload the same file again.`;
      render(outcome, isRefusal(error) ? notice("failing", sentence(message)) : notice("warning", sentence(unknown)));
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
