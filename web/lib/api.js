// The server's public API, and the token that goes with each request.

import { ROOT, href } from "./url.js";

/** The key includes the path prefix, because all servers on one host share the browser's storage. */
const TOKEN_KEY = `tracedock.token ${ROOT.pathname}`;
const UNREACHABLE = "cannot reach the server; check that it is running";

/** What the visitor may do. @type {Access} */
export let access = {
  token_required: false,
  sign_in_offered: false,
  name: null,
  kind: null,
  scopes: [],
  projects: [],
  session: null,
  include_private: null,
  expires_at: null,
};

/** The projects in which the visitor has a scope. @param {Schemas["TokenScope"]} scope */
export const projectsWith = (scope) => access.projects.filter((it) => it.scopes.includes(scope)).map((it) => it.name);

/** A share link has its secret in the fragment, which no server or proxy sees. */
export const shareSecret = () => new URLSearchParams(location.hash.slice(1)).get("share");

/** @param {string | null} token */
export function storeToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

/** @returns {Record<string, string>} */
export function credentials() {
  const secret = shareSecret() ?? localStorage.getItem(TOKEN_KEY);
  return secret ? { authorization: `Bearer ${encodeURIComponent(secret)}` } : {};
}

/** Whether requests carry a secret in a header. Otherwise the server needs none, or the browser adds its cookie. */
export const sendsSecret = () => "authorization" in credentials();

/** Goes to the provider, which sends the browser back to this page. */
export function signInWithProvider() {
  // A token would take the place of the cookie.
  storeToken(null);
  const page = location.pathname.slice(ROOT.pathname.length) + location.search + (shareSecret() ? "" : location.hash);
  location.assign(href("auth/sign-in", { next: page }));
}

export async function signOut() {
  storeToken(null);
  if (access.sign_in_offered) await send(href("auth/sign-out"), { method: "POST" });
}

/** @param {number} status @param {string} body */
export function refusal(status, body) {
  try {
    return new Error(JSON.parse(body).detail);
  } catch {
    // The error may come from a proxy, whose answer is not a problem document.
    return new Error(`the server answered with status ${status}`);
  }
}

/** @param {string} route @param {Query} query @param {RequestInit} init */
export const request = (route, query, init = {}) => send(href(`api/v1/${route}`, query), init);

/**
 * Makes a change on the server, and gives its JSON answer, if it has one.
 * @param {"POST" | "PATCH" | "DELETE"} method @param {string} route @param {object} [body] @param {Query} query
 */
export async function change(method, route, body, query = {}) {
  const json = body && new Blob([JSON.stringify(body)], { type: "application/json" });
  const text = await (await request(route, query, { method, body: json })).text();
  return text ? JSON.parse(text) : null;
}

/** @param {string} url @param {RequestInit} init */
async function send(url, init) {
  const response = await fetch(url, { ...init, headers: credentials() }).catch((error) => {
    throw error instanceof TypeError ? new Error(UNREACHABLE) : error;
  });
  if (response.ok) return response;
  throw refusal(response.status, await response.text());
}

/**
 * A reviver for `JSON.parse` that keeps, as text, an address or an id that a double would round.
 * @param {string} key @param {unknown} value @param {{source?: string}} [context]
 */
function keepDigits(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && !key.endsWith("_ns") ? (context?.source ?? value) : value;
}

/** @param {string} route @param {Query} query @param {AbortSignal} [signal] */
async function getJson(route, query, signal) {
  const text = await (await request(route, query, { signal })).text();
  signal?.throwIfAborted();
  return JSON.parse(text, /\/(spans|steps)$/.test(route) ? keepDigits : undefined);
}

/**
 * @type {<R extends keyof Routes>(route: R, query: QueryOf<Routes[R]>, signal?: AbortSignal) =>
 *   Promise<Answer<Routes[R]>>}
 */
export const get = getJson;

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Session>} */
export const getSession = (id, signal) => getJson(`sessions/${id}`, {}, signal);

/**
 * Makes the function that fetches one session's routes.
 * @param {string} id @param {AbortSignal} signal @returns {Context["get"]}
 */
export function sessionGetter(id, signal) {
  return (route, query) => getJson(`sessions/${id}/${route}`, query ?? {}, signal);
}

export async function loadAccess() {
  access = await get("access", {});
}
