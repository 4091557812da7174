// The search box: a combobox over everything in the lineage graph.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { badge, healthWord, typeTile, typeWord } from "./parts.js";
import { lineageLink } from "./route.js";

/** @import { Found } from "./types.js" */

export function searchBox() {
  /** @type {Found} */
  let found = { hits: [], total: 0 };
  let active = 0;
  // Whether an arrow key has been pressed since the text last changed.
  let steered = false;
  let asking = new AbortController();
  let answered = Promise.resolve();

  const list = h("ul", { id: "hits", role: "listbox", "aria-label": "Matches" });
  const foot = h("p", { role: "status" });
  const popup = h("div", { class: "hits", hidden: true, onmousedown: (event) => event.preventDefault() }, list, foot);
  const input = h("input", {
    id: "search",
    role: "combobox",
    placeholder: "Search names, subjects, owners and labels",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    "aria-label": "Search",
    "aria-controls": "hits",
    "aria-expanded": "false",
    "aria-autocomplete": "list",
    oninput: search,
    onfocus: search,
    onblur: close,
    onkeydown,
  });

  function search() {
    asking.abort();
    asking = new AbortController();
    const { signal } = asking;
    [active, steered, list.ariaBusy] = [0, false, "true"];
    draw();
    /** @param {Found} answer @param {string} summary */
    const show = (answer, summary) => {
      if (signal.aborted) return;
      active = selectionIn(answer);
      [found, popup.hidden, input.ariaExpanded, list.ariaBusy] = [answer, false, "true", "false"];
      render(foot, summary);
      draw();
    };
    answered = get("v1/lineage/search", { q: input.value, limit: 12 }, signal).then(
      (/** @type {Found} */ answer) => show(answer, answer.total ? `${answer.hits.length} of ${count(answer.total)}` : "Nothing matches"),
      (error) => show({ hits: [], total: 0 }, error.message),
    );
  }

  /** The hit that the arrows chose stays chosen when an answer comes, and if it is gone, its place does. @param {Found} answer */
  function selectionIn({ hits }) {
    if (!steered || !hits.length) return 0;
    const same = hits.findIndex((hit) => hit.id === found.hits[active]?.id);
    return same >= 0 ? same : Math.max(Math.min(active, hits.length - 1), 0);
  }

  function close() {
    asking.abort();
    found = { hits: [], total: 0 };
    [popup.hidden, input.ariaExpanded] = [true, "false"];
    input.removeAttribute("aria-activedescendant");
  }

  function draw() {
    const options = found.hits.map((hit, i) =>
      h(
        "li",
        { id: `hit-${i}`, role: "option", "aria-selected": String(i === active), onclick: () => choose(i) },
        typeTile(hit.type),
        h(
          "span",
          { class: "titles" },
          h("bdi", { class: "name" }, hit.name),
          h(
            "small",
            {},
            [
              typeWord(hit.type),
              hit.cluster,
              hit.field === "name" || hit.field === "cluster" || !hit.text ? hit.owner : `${hit.field} ${hit.text}`,
            ]
              .filter(Boolean)
              .join(" · "),
          ),
        ),
        hit.health && hit.health !== "ok" && badge(hit.health, healthWord(hit.health)),
      ),
    );
    render(list, options);
    input.setAttribute("aria-activedescendant", options.length ? `hit-${active}` : "");
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} i */
  function choose(i) {
    const hit = found.hits[i];
    if (!hit) return;
    input.value = "";
    document.querySelector("main")?.focus();
    location.assign(lineageLink(hit.id));
  }

  /** @param {KeyboardEvent} event */
  async function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") {
      input.blur();
    } else if (event.key === "Enter") {
      const { signal } = asking;
      await answered;
      if (!signal.aborted) choose(active);
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      const [next, total] = [active + (event.key === "ArrowDown" ? 1 : -1), found.hits.length];
      // Before the first answer there is no list to go round, and the steps are only counted.
      [active, steered] = [total ? (next + total) % total : Math.max(next, 0), true];
      draw();
    }
  }

  addEventListener("keydown", (event) => {
    const slash = event.key === "/" && !(event.target instanceof HTMLInputElement);
    if (slash || (event.key === "k" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      input.focus();
    }
  });
  return h("div", { class: "search field", role: "search" }, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"), popup);
}
