// The warning that the page is not live. It stays for as long as any part of the page has trouble.

import { h, render } from "./dom.js";
import { asSentence, clock } from "./format.js";
import { notice } from "./parts.js";

/** @typedef {{cause: string, lastAnswer?: number}} Trouble */

/** @type {Map<object, Trouble>} by the part that has it */
const troubles = new Map();

export const outageBanner = h("div", { class: "outage", role: "status" });

/** Notes a part's trouble, or with none that it is over. @param {object} part @param {Trouble} [trouble] */
export function reportTrouble(part, trouble) {
  if (trouble) troubles.set(part, trouble);
  else troubles.delete(part);

  const all = [...troubles.values()];
  const cause = all[0]?.cause;
  const oldest = Math.min(...all.flatMap((t) => t.lastAnswer ?? []));
  const age = Number.isFinite(oldest) ? `may be as old as ${clock(oldest - (oldest % 1000))} UTC` : "may be out of date";
  render(outageBanner, cause && notice("warning", `${asSentence(cause)} What you see ${age}; the console keeps trying.`));
  document.body.classList.toggle("stale", all.length > 0);
}
