// Figures as text. Times are in UTC, as in the host's own sentences.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} perSecond */
export const rate = (perSecond) => `${perSecond < 100 ? small.format(Math.round(perSecond * 100) / 100) : compact.format(perSecond)}/s`;

/** @param {number} ms */
export function duration(ms) {
  const size = Math.abs(ms);
  if (size < 999.5) return `${Math.round(ms) || 0} ms`;
  /** @type {[number, string]} */
  const [unit, name] = size < 120e3 ? [1e3, "s"] : size < 7200e3 ? [60e3, "min"] : size < 172800e3 ? [3600e3, "h"] : [86400e3, "d"];
  return `${size < 10 * unit ? small.format(ms / unit) : count(Math.round(ms / unit))} ${name}`;
}

/** @param {number} ns */
export const nanoseconds = (ns) => duration(ns / 1e6);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 3);
  return `${compact.format(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {string | number} time */
export const instant = (time) =>
  new Date(time)
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");

/** The time of day, with the date unless it is today's. @param {string | number} time */
export const clock = (time) => instant(time).replace(`${instant(Date.now()).slice(0, 10)} `, "");

/** @param {string} time */
export function ago(time) {
  const ms = Date.now() - Date.parse(time);
  return ms < 2000 ? "just now" : `${duration(ms)} ago`;
}

/** Gives one of the host's causes a capital and a full stop. @param {string} text */
export const asSentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** Turns near_real_time into "Near real time". @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
