// Keeps the query in the page's URL.

import { param, urlWith } from "../lib/url.js";

/** Proxies refuse a request line of 8 KiB, and the server one of 64. A longer query goes in the fragment, which is not sent. */
const MAX_SENT_LENGTH = 4000;
/** Browsers take a URL of a megabyte or two. */
const MAX_URL_LENGTH = 500_000;

export const queryInUrl = () => param("query") || (new URLSearchParams(location.hash.slice(1)).get("query") ?? "");

/**
 * Puts a query and other parameters in the URL, as a step that the back button undoes. Gives whether the query fits.
 * @param {string} query @param {Query} changes
 */
export function pushQuery(query, changes) {
  const encoded = String(new URLSearchParams({ query }));
  const isShort = encoded.length <= MAX_SENT_LENGTH;
  const fits = encoded.length <= MAX_URL_LENGTH;
  const url = new URL(urlWith({ ...changes, query: isShort && query }));
  url.hash = fits && !isShort ? encoded : "";
  if (url.href !== location.href) history.pushState(null, "", url);
  return fits;
}
