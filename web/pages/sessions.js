// The list of sessions.

import { fill } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { loader, poll } from "../lib/tasks.js";
import { go, integerParam, param, replaceParams, urlWith } from "../lib/url.js";
import { button, emptyNote, link, spacer, toolbar } from "../lib/widgets.js";
import { tickedBar } from "../list/bar.js";
import { FILTER_PARAMS, currentFilter, filterControls, isFiltered, mistakeIn } from "../list/filter.js";
import { firstSteps } from "../list/first-steps.js";
import { isGroup } from "../list/groups.js";
import { Listing, MAX_PAGE_SIZE, MAX_SESSIONS, PAGE_SIZE } from "../list/listing.js";
import { keepPlace } from "../list/place.js";
import { sessionTable } from "../list/rows.js";
import { Ticks } from "../list/ticks.js";
import { uploadControls } from "../list/upload-form.js";

/** @typedef {Session | import("../list/groups.js").Group} Entry */

const REFRESH_MS = 2000;
/** Drawing more rows than this on each change would make the page stutter. */
const MAX_ROWS = 1000;

/** @param {Entry[]} entries */
const sessionsOf = (entries) => entries.flatMap((entry) => (isGroup(entry) ? entry.sessions : [entry]));

const wantedCount = () => Math.min(Math.max(integerParam("rows") ?? 0, PAGE_SIZE), MAX_SESSIONS);

function noMatch() {
  const unfiltered = urlWith(Object.fromEntries(FILTER_PARAMS.map((name) => [name, null])));
  const where = param("project") && ` in the project ${param("project")}`;
  return emptyNote(`No session${where} matches. `, link(unfiltered, "Show all sessions"));
}

/** @param {Listing} listing @param {Entry[]} entries @param {() => void} reload */
function olderButton({ length, nextCursor }, entries, reload) {
  if (length >= MAX_SESSIONS || entries.length >= MAX_ROWS) {
    const onward = () => go(urlWith({ cursor: nextCursor, rows: null, at: null }));
    return emptyNote(
      `The list is full, at ${format.plural(length, "session")}. `,
      button("Go on to older sessions", "", onward),
    );
  }
  // Where many sessions make one row, it takes more of them to make a page of rows.
  const step = Math.min(Math.round((PAGE_SIZE * length) / entries.length), MAX_PAGE_SIZE);
  const older = button("Show older sessions", "", () => {
    replaceParams({ rows: length + step });
    reload();
  });
  older.dataset.key = "older";
  return emptyNote(older);
}

/** @param {AbortSignal} signal */
export function sessionsPage(signal) {
  const newListing = () => new Listing(currentFilter(), param("cursor"), signal);
  let listing = newListing();
  const ticks = new Ticks(signal, () => bar.draw());
  const bar = tickedBar(ticks, () => {
    listing.invalidate();
    return list.reload();
  });
  /** Drawing only what has changed keeps the user's selection of text. @type {{key: string, content: Child} | null} */
  let drawn = null;

  /** @param {Listing} source @param {Entry[]} entries @returns {Child} */
  function draw(source, entries) {
    const sessions = sessionsOf(entries);
    const redraw = () => fill(list.element, draw(source, entries));
    const content = ticks.redraw(sessions, () => {
      if (entries.length === 0) return isFiltered() ? noMatch() : firstSteps();
      const older = source.nextCursor && olderButton(source, entries, list.reload);
      return [sessionTable(entries, sessions, ticks, redraw), older];
    });
    drawn = { key: keyOf(source, entries), content };
    return content;
  }

  /** @param {Listing} source @param {Entry[]} entries */
  function keyOf({ filter, nextCursor }, entries) {
    const ages = sessionsOf(entries).map(({ created_at }) => format.ago(created_at));
    return JSON.stringify([filter, nextCursor, entries, ages]);
  }

  const list = loader("scroll sessions", async () => {
    const source = listing;
    const mistake = mistakeIn(source.filter);
    if (mistake) return emptyNote(mistake);
    const entries = await source.refresh(wantedCount());
    if (!drawn) await ticks.restore(sessionsOf(entries));
    return drawn?.key === keyOf(source, entries) ? drawn.content : draw(source, entries);
  });
  const place = keepPlace(list.element, signal);

  function refilter() {
    listing = newListing();
    place.toTop();
    void list.reload();
  }

  void poll(signal, REFRESH_MS, list.reload);
  const controls = toolbar(filterControls(refilter), spacer(), uploadControls(signal));
  controls.classList.add("list-controls");
  return [controls, bar.element, list.element];
}
