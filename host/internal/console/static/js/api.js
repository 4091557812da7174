// Requests to the host. Paths are relative, so that a proxy may serve the console under a prefix.

import { withQuery } from "./route.js";

/** @import { Query } from "./route.js" */

const tokenKey = "wasmark.token";

/** What the token is good for: admin, reader or stranger. */
export const session = { role: "stranger", version: "" };

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export const forgetToken = () => sessionStorage.removeItem(tokenKey);

/** Asks the host about a token, or else about the one that is kept, and keeps it if it is good. @param {string} [token] */
export async function signIn(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  Object.assign(session, await get("console/session"));
  if (session.role === "stranger") forgetToken();
  return session.role !== "stranger";
}

/** The host's refusal, or with status 0 its silence. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} url @param {RequestInit} init */
async function request(url, init) {
  const headers = new Headers(init.headers);
  const token = sessionStorage.getItem(tokenKey);
  // A header takes only bytes, and a mistyped token may hold anything.
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const response = await fetch(url, { ...init, headers }).catch((error) => {
    throw init.signal?.aborted ? error : new Problem(0, "The host does not answer");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.errors?.[0]?.message ?? problem.detail ?? `The host answered ${response.status}`);
}

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function get(path, query, signal) {
  return (await request(withQuery(path, query), { signal })).json();
}

/** @param {string} path */
export async function post(path) {
  await request(path, { method: "POST" });
}

/** @param {string} path @param {Blob} body @returns {Promise<any>} */
export async function putModule(path, body) {
  return (await request(path, { method: "PUT", body, headers: { "Content-Type": "application/wasm" } })).json();
}

/** Yields the objects of an NDJSON reply, as many at a time as have come. @param {string} path @param {Query} query @param {AbortSignal} signal */
export async function* lines(path, query, signal) {
  const { body } = await request(withQuery(path, query), { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const { done, value } = await reader.read();
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop() ?? "";
    yield whole.map((line) => JSON.parse(line));
  }
}
