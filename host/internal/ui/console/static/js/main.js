// The shell: the bar, and the page that the URL names.

import { forgetToken, get, hasToken, Problem, session, signIn } from "./api.js";
import { h, render } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { lineagePage } from "./lineage.js";
import { outageBanner } from "./outage.js";
import { empty, iconButton } from "./parts.js";
import { pipelinePage } from "./pipeline.js";
import { pluginsPage } from "./plugins.js";
import { poll } from "./poll.js";
import { here, link } from "./route.js";
import { searchBox } from "./search.js";
import { tokenPage } from "./token.js";

/**
 * A page fills root until life ends. It returns a function that takes up the URL's query, now and at each change.
 * @typedef {(root: HTMLElement, life: AbortSignal, name: string) => () => unknown} Page
 */

const sections = { lineage: "Lineage", pipelines: "Pipelines", plugins: "Plugins" };

/** @type {Map<string, Page>} */
const pages = new Map([
  ["lineage", lineagePage],
  ["pipelines", fleetPage],
  ["pipelines/", pipelinePage],
  ["plugins", pluginsPage],
]);

/** @type {Page} */
function missingPage(root) {
  return () => render(root, empty("unknown", "There is no such page"));
}

const nav = h("nav", { "aria-label": "Sections" });
const account = h("span", { class: "account" });
const main = h("main", { tabindex: -1 });
let shown = { path: "", life: new AbortController(), update: /** @type {() => unknown} */ (() => {}) };

function navigate() {
  const { path } = here();
  if (!path) return location.replace(link("lineage"));
  if (path !== shown.path) {
    const [section = "", name] = path.split("/");
    const stranger = session.role === "stranger";
    const page = stranger ? tokenPage : (pages.get(name ? `${section}/` : section) ?? missingPage);
    const moved = shown.path !== "";
    shown.life.abort();
    main.replaceChildren();
    document.body.dataset.page = stranger ? "token" : section;
    document.title = `${name || Object.entries(sections).find(([key]) => key === section)?.[1] || "Not found"} · Wasmark`;
    render(
      nav,
      Object.entries(sections).map(([key, text]) => h("a", { href: link(key), "aria-current": key === section && "page" }, text)),
    );
    if (moved) main.focus();
    const life = new AbortController();
    shown = { path, life, update: page(main, life.signal, name ?? "") };
  }
  shown.update();
}

function sessionChanged() {
  const signOut = () => {
    forgetToken();
    location.reload();
  };
  render(
    account,
    session.role === "reader" && h("span", { class: "chip" }, "Read only"),
    hasToken() && iconButton("Sign out", "leave", signOut),
  );
  shown.path = "";
  navigate();
}

const themeKey = "wasmark.theme";

/** Going back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(themeKey) === other) localStorage.removeItem(themeKey);
  else localStorage.setItem(themeKey, other);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(themeKey) ?? "";
}

let started = false;

/**
 * Runs on every page, so that a silent host is noticed however seldom the page itself asks for anything.
 * @param {AbortSignal} signal
 */
async function checkHost(signal) {
  if (!started) {
    await signIn();
    if (!signal.aborted) start();
  } else if (!(await get("console/session", {}, signal)).ready) {
    // Such a host still answers, from what it last knew.
    throw new Problem(503, "The host cannot reach JetStream");
  }
}

function start() {
  started = true;
  addEventListener("hashchange", navigate);
  addEventListener("signedin", sessionChanged);
  addEventListener("unauthorized", () => {
    forgetToken();
    session.role = "stranger";
    sessionChanged();
  });
  sessionChanged();
}

const bar = h(
  "header",
  { class: "bar" },
  h(
    "a",
    { class: "brand", href: link("lineage") },
    h("img", { src: "console/logo.svg", alt: "Wasmark" }),
    h("span", { "aria-hidden": "true" }, "Wasmark"),
  ),
  nav,
  searchBox(),
  h("span", { class: "tools" }, account, iconButton("Switch between light and dark", "theme", switchTheme)),
);

applyTheme();
document.body.append(
  h("button", { class: "skip", type: "button", onclick: () => main.focus() }, "Skip to the page"),
  h("div", { class: "top" }, bar, outageBanner),
  main,
);
poll(new AbortController().signal, 2000, checkHost)();
