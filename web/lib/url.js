// The URL is the page's state: a view reads it when it opens and writes to it as the user works.

/** Where the server is mounted, which may be under a path prefix. */
export const ROOT = new URL("../..", import.meta.url);

/** @param {URL} url @param {Query} query An empty value removes its parameter. */
function withQuery(url, query) {
  for (const [name, value] of Object.entries(query)) {
    url.searchParams.delete(name);
    if (value === null || value === undefined || value === false || value === "") continue;
    for (const each of [value].flat()) url.searchParams.append(name, String(each));
  }
  return url.href;
}

/** The addresses that the server answers itself. All others are pages. */
const SERVER_PATH = /^(api|assets|auth)\//;

/**
 * A link to a page keeps the chosen project, unless `query` has another or an empty one.
 * @param {string} path @param {Query} query
 */
export function href(path, query = {}) {
  const { project = SERVER_PATH.test(path) ? null : param("project") } = query;
  return withQuery(new URL(path, ROOT), { ...query, project });
}

/** The part of a URL's path that says which page it is. @param {{pathname: string}} url */
export const pathOf = ({ pathname }) => pathname.slice(ROOT.pathname.length);

/** The id of the session whose page a URL is. @param {{pathname: string}} url */
export const sessionInUrl = (url = location) => /^sessions\/([^/]+)$/.exec(pathOf(url))?.[1];

/** The present URL with some parameters changed. @param {Query} changes */
export const urlWith = (changes) => withQuery(new URL(location.href), changes);

/**
 * The URL of another view of the open session.
 * @param {string} view @param {Query} query
 */
export const viewHref = (view, query = {}) => href(location.pathname + location.hash, { view, ...query });

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** Every value of a parameter that may repeat. @param {string} name */
export const params = (name) => new URLSearchParams(location.search).getAll(name);

/** @param {string} name */
export const integerParam = (name) => (/^-?\d+$/.test(param(name)) ? Number(param(name)) : null);

/** The time range that the timeline was left at, as query parameters of the API. */
export function range() {
  const from_ns = integerParam("from_ns");
  const to_ns = integerParam("to_ns");
  return from_ns !== null && to_ns !== null && from_ns < to_ns ? { from_ns, to_ns } : null;
}

/**
 * The selector of the sessions that have a label.
 * @param {string} name @param {string} value
 */
export function selectorOf(name, value) {
  const isPlain = /^[\p{L}\p{N}_.-]+$/u.test(name);
  return `{${isPlain ? name : JSON.stringify(name)}=${JSON.stringify(value)}}`;
}

/** Changes parameters of the URL in place, without drawing the page again. @param {Query} changes */
export const replaceParams = (changes) => history.replaceState(null, "", urlWith(changes));

/** Like `replaceParams`, as a step that the back button undoes. @param {Query} changes */
export function pushParams(changes) {
  if (urlWith(changes) !== location.href) history.pushState(null, "", urlWith(changes));
}

/** Opens a URL of this page without loading the page again. @param {string} url */
export function go(url) {
  if (url !== location.href) history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}
