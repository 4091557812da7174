import { Problem } from "./api.js";

/**
 * Calls load every so often until life ends, but not in a hidden tab, and less often if the host is slow. What is on
 * the page stays through an outage, which the shell announces; any other refusal goes to refused.
 * @param {AbortSignal} life @param {number} every in milliseconds
 * @param {(signal: AbortSignal) => Promise<void>} load @param {(problem: Problem) => void} refused
 * @returns {() => Promise<void>} a function that starts it, or loads again at once and drops the load under way
 */
export function poll(life, every, load, refused) {
  let current = new AbortController();
  let timer = 0;
  life.addEventListener("abort", () => current.abort());
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal: life });

  async function refresh() {
    clearTimeout(timer);
    current.abort();
    if (life.aborted) return;
    current = new AbortController();
    const { signal } = current;
    const began = performance.now();
    let outage = "";
    try {
      await load(signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) reportError(error);
      else if (error.status === 0 || error.status >= 500) outage = error.message;
      else refused(error);
    }
    if (signal.aborted) return;
    dispatchEvent(new CustomEvent("outage", { detail: outage }));
    timer = setTimeout(() => document.hidden || refresh(), Math.max(every, 3 * (performance.now() - began)));
  }
  return refresh;
}
