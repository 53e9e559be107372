// Reading a list of the API that comes in pages.

/** The largest page that the server gives. */
export const MAX_PAGE = 10_000;

/**
 * Follows a list's cursor until it ends, or until the items that have come are enough.
 * @template {Page<unknown>} P
 * @param {(cursor: string | null) => Promise<P>} getPage @param {(items: P["items"]) => boolean} isEnough
 * @returns {Promise<P>} The last page, with the items of all.
 */
export async function allPages(getPage, isEnough = () => false) {
  let all = await getPage(null);
  while (all.next_cursor && !isEnough(all.items)) {
    const page = await getPage(all.next_cursor);
    all = { ...page, items: [...all.items, ...page.items] };
  }
  return all;
}
