// Requests to the host. Paths are relative, so that a proxy may serve the console under a prefix.
// Every request has a time limit and none stays open, since all tabs share the browser's six connections to the host.

import { withQuery } from "./route.js";

/** @import { Query } from "./route.js" */

const tokenKey = "wasmark.token";

/** How long to wait for an answer, in milliseconds. The host may have to compile a plugin before it answers about one. */
export const timeouts = { read: 30e3, change: 10e3, compile: 130e3, upload: 430e3 };

export const noAnswer = "The host does not answer";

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

/** Whether the host has turned a request down. After any other failure, a change may still have been made. @param {unknown} error */
export const isRefusal = (error) => error instanceof Problem && error.status >= 400 && error.status < 500;

/** @param {string} url @param {RequestInit} init @param {number} timeout covers the reply's body too @returns {Promise<any>} */
async function request(url, init, timeout) {
  const headers = new Headers(init.headers);
  const token = sessionStorage.getItem(tokenKey);
  // A header takes only bytes, and a mistyped token may hold anything.
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const limit = AbortSignal.timeout(timeout);
  const signal = init.signal ? AbortSignal.any([init.signal, limit]) : limit;
  /** @type {Response} */
  let response;
  try {
    // Without no-store, Chromium makes a tab wait for another tab's request to the same URL.
    response = await fetch(url, { ...init, headers, signal, cache: "no-store" });
    if (response.ok) return await response.json();
  } catch (error) {
    throw init.signal?.aborted ? error : new Problem(0, noAnswer);
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.errors?.[0]?.message ?? problem.detail ?? `The host answered ${response.status}`);
}

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] @param {number} [timeout] */
export const get = (path, query, signal, timeout = timeouts.read) => request(withQuery(path, query), { signal }, timeout);

/** @param {string} path */
export const post = (path) => request(path, { method: "POST" }, timeouts.change);

/** @param {string} path @param {Blob} body */
export const putModule = (path, body) =>
  request(path, { method: "PUT", body, headers: { "Content-Type": "application/wasm" } }, timeouts.upload);
