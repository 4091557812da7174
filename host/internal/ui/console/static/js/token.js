import { signIn } from "./api.js";
import { h, render } from "./dom.js";
import { notice } from "./parts.js";

/** @type {import("./main.js").Page} */
export function tokenPage(root) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const outcome = h("div", { role: "alert" });

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      if (await signIn(input.value.trim())) dispatchEvent(new Event("signedin"));
      else render(outcome, notice("failing", "This host does not know that token."));
    } catch (error) {
      render(outcome, notice("failing", /** @type {Error} */ (error).message));
    }
  }

  root.append(
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h("h1", {}, "This host needs a token"),
      h(
        "p",
        { class: "muted" },
        "The read token lets you look. The admin token also lets you pause, resume and upload. It is kept until you close this tab.",
      ),
      h("label", {}, "Token", input),
      outcome,
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
  return () => input.focus();
}
