// The server's public API, and the token that goes with each request.

import { RequestError, refusal, unreachable } from "./errors.js";
import { ROOT, href, sessionInUrl } from "./url.js";

/** The key includes the path prefix, because all servers on one host share the browser's storage. */
const TOKEN_KEY = `tracedock.token ${ROOT.pathname}`;
/** Every secret that the server takes is of these characters, and a header could not carry most others. */
const SECRET = /^[!-~]+$/;

/**
 * What the visitor may do. Its `session` is set while they read that session through a share link, and the scopes and
 * projects are still their own, if they have any.
 * @type {Access}
 */
export let access = {
  token_required: false,
  sign_in_offered: false,
  name: null,
  kind: null,
  scopes: [],
  scopes_everywhere: [],
  projects: [],
  session: null,
  include_private: null,
  expires_at: null,
};

/** The projects in which the visitor has a scope. @param {Schemas["TokenScope"]} scope */
export const projectsWith = (scope) => access.projects.filter((it) => it.scopes.includes(scope)).map((it) => it.name);

/** @param {string} text */
export const couldBeSecret = (text) => SECRET.test(text);

/** A share link has its secret in the fragment, which no server or proxy sees. */
export const linkInUrl = () => new URLSearchParams(location.hash.slice(1)).get("share");

/** The secret of the share link through which the open session is read, if it is. */
export const shareSecret = () => (access.session && access.session === sessionInUrl() ? linkInUrl() : null);

const storedToken = () => localStorage.getItem(TOKEN_KEY);

/** @param {string | null} token */
export function storeToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

/** @param {string | null} secret @returns {Record<string, string>} */
const bearer = (secret) => (secret && couldBeSecret(secret) ? { authorization: `Bearer ${secret}` } : {});

/** The headers for a request about the open session. */
export const credentials = () => bearer(shareSecret() ?? storedToken());

/** A share link is sent only to its own session's routes. @param {string} url */
const credentialsFor = (url) =>
  url.startsWith(href(`api/v1/sessions/${access.session}`)) ? credentials() : bearer(storedToken());

/** Whether requests carry a secret in a header. Otherwise the server needs none, or the browser adds its cookie. */
export const sendsSecret = () => "authorization" in credentials();

/** Goes to the provider, which sends the browser back to this page. */
export function signInWithProvider() {
  // A token would take the place of the cookie.
  storeToken(null);
  const page = location.pathname.slice(ROOT.pathname.length) + location.search + (linkInUrl() ? "" : location.hash);
  location.assign(href("auth/sign-in", { next: page }));
}

export async function signOut() {
  storeToken(null);
  if (access.sign_in_offered) await send(href("auth/sign-out"), { method: "POST" });
}

/** @param {string} route @param {Query} query @param {RequestInit} init */
export const request = (route, query, init = {}) => send(href(`api/v1/${route}`, query), init);

/**
 * Makes a change on the server, and gives its JSON answer, if it has one.
 * @param {"POST" | "PATCH" | "DELETE"} method @param {string} route @param {object} [body] @param {Query} query
 */
export async function change(method, route, body, query = {}) {
  const json = body && new Blob([JSON.stringify(body)], { type: "application/json" });
  const text = await (await request(route, query, { method, body: json })).text().catch(explain);
  return text ? JSON.parse(text) : null;
}

/** A `TypeError` is how a browser reports a connection that failed or broke. @param {unknown} error @returns {never} */
function explain(error) {
  throw error instanceof TypeError ? unreachable() : error;
}

/** @param {string} url @param {RequestInit} init */
async function send(url, init) {
  const response = await fetch(url, { headers: credentialsFor(url), ...init }).catch(explain);
  if (response.ok) return response;
  throw refusal(response.status, await response.text().catch(explain));
}

/**
 * The text of the answer to a request that changes nothing. A view in which it fails recovers by itself.
 * @param {string} route @param {Query} query @param {RequestInit} init
 */
export async function read(route, query, init) {
  try {
    const text = await (await request(route, query, init)).text().catch(explain);
    init.signal?.throwIfAborted();
    return text;
  } catch (error) {
    if (error instanceof RequestError) error.isRepeatable = true;
    throw error;
  }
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
  const text = await read(route, query, { signal });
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

/** @param {string} route @param {string} secret @param {AbortSignal} [signal] */
const getWith = async (route, secret, signal) => JSON.parse(await read(route, {}, { signal, headers: bearer(secret) }));

/** What the holder of a token or a share link may do. @param {string} secret @param {AbortSignal} [signal] @returns {Promise<Access>} */
export const accessOf = (secret, signal) => getWith("access", secret, signal);

/**
 * The URL's share link counts only if it works and the visitor's own rights do not reach its session.
 * @param {Access} own @param {AbortSignal} [signal] @returns {Promise<Access>}
 */
async function withLink(own, signal) {
  const secret = linkInUrl();
  if (!secret || !couldBeSecret(secret)) return own;
  const { session, include_private } = await accessOf(secret, signal);
  if (!session || session !== sessionInUrl()) return own;
  const readable = own.projects.filter(({ scopes }) => scopes.includes("read")).map(({ name }) => name);
  const isOwn =
    readable.length > 0 && readable.includes((await getWith(`sessions/${session}`, secret, signal)).project);
  return isOwn ? own : { ...own, session, include_private };
}

/** @param {AbortSignal} [signal] */
export async function loadAccess(signal) {
  access = await withLink(await get("access", {}, signal), signal);
}
