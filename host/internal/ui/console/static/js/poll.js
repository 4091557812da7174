import { isRefusal, noAnswer, Problem } from "./api.js";
import { reportTrouble } from "./outage.js";

// A load is overdue this long after it should have begun. A host takes up to 4 s to give up on another host.
const patience = 5000;
// After a tab was hidden or the computer slept, a load is overdue from its start, and gets this long.
const shortestPatience = 500;
// A slow host is asked less often, but not so seldom that the page goes out of date.
const longestPause = 4000;

/**
 * Calls load every so often until life ends, but not in a hidden tab. While a load is overdue or has failed, what
 * is on the page stays, under a warning. A refusal goes to refused instead, which replaces what is on the page.
 * @param {AbortSignal} life @param {number} every in milliseconds
 * @param {(signal: AbortSignal) => Promise<void>} load @param {(problem: Problem) => void} [refused]
 * @returns {() => Promise<void>} a function that starts it, or loads again at once and drops the load under way
 */
export function poll(life, every, load, refused) {
  let current = new AbortController();
  let [nextTimer, overdueTimer] = [0, 0];
  /** @type {number | undefined} when the oldest load that is not finished was due */
  let due;
  /** @type {number | undefined} */
  let lastAnswer;
  let failure = "";

  life.addEventListener("abort", () => {
    current.abort();
    clearTimeout(nextTimer);
    clearTimeout(overdueTimer);
    reportTrouble(refresh);
  });
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal: life });

  async function refresh() {
    if (life.aborted) return;
    clearTimeout(nextTimer);
    current.abort();
    current = new AbortController();
    const { signal } = current;
    const began = Date.now();
    due = Math.min(due ?? began, began);
    const warn = () => reportTrouble(refresh, { cause: failure || noAnswer, lastAnswer });
    overdueTimer ||= setTimeout(warn, Math.max(due + patience - began, shortestPatience));

    const outcome = await attempt(signal);
    if (signal.aborted) return;
    failure = outcome;
    clearTimeout(overdueTimer);
    overdueTimer = 0;
    if (failure) {
      warn();
    } else {
      lastAnswer = Date.now();
      reportTrouble(refresh);
    }
    const pause = Math.max(every, Math.min(3 * (Date.now() - began), longestPause));
    due = Date.now() + pause;
    nextTimer = setTimeout(() => document.hidden || refresh(), pause);
  }

  /** @param {AbortSignal} signal @returns {Promise<string>} why the page is not up to date, or "" */
  async function attempt(signal) {
    try {
      await load(signal);
    } catch (error) {
      if (signal.aborted) return "";
      if (!(error instanceof Problem)) {
        reportError(error);
        return "The console cannot show the host's answer";
      }
      if (!refused || !isRefusal(error)) return error.message;
      refused(error);
    }
    return "";
  }

  return refresh;
}

/**
 * Calls load until it has succeeded or is refused, for what does not change. Nothing old is on show
 * meanwhile, so it may take its time, and its failures go to failed and not to the page's warning.
 * @param {AbortSignal} life @param {(signal: AbortSignal) => Promise<void>} load @param {(error: Error) => void} failed
 */
export async function loadOnce(life, load, failed) {
  while (!life.aborted) {
    try {
      return await load(life);
    } catch (error) {
      if (life.aborted) return;
      failed(/** @type {Error} */ (error));
      if (isRefusal(error)) return;
    }
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
