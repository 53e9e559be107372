// The list of the spans that have not ended, which says where a hung program is.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { loader } from "../lib/tasks.js";
import { param, replaceParams } from "../lib/url.js";
import { emptyNote } from "../lib/widgets.js";
import { choiceOf, isTimed, isTwin } from "./spans.js";

/** @import { Choice } from "./scene.js" */
/** @import { Member } from "./source.js" */

const MAX_LISTED = 1000;

/** @param {Member} member */
async function openSpansOf(member) {
  const { items, next_cursor } = await member.get("spans", { open: true, limit: MAX_LISTED });
  const choices = items.filter(isTimed).map(async (span, index, all) => {
    const nth = all.slice(0, index).filter((other) => isTwin(other, span)).length;
    return { ...(await choiceOf(member, span)), nth };
  });
  return { items: await Promise.all(choices), next_cursor };
}

/** @param {Choice} a @param {Choice | null} b */
const isSame = (a, b) =>
  a.track === b?.track &&
  a.start_ns === b.start_ns &&
  a.depth === b.depth &&
  a.name === b.name &&
  a.nth === (b.nth ?? 0);

/** @param {import("./view.js").Timeline} timeline @param {import("./selection.js").Selection} selection */
export function openSpans({ scene }, selection) {
  const toggle = h("button", { title: "List the spans that have not ended (O)", onclick: flip });
  const element = h("aside", { class: "side flush open-spans", "aria-label": "Open spans" });
  /** @type {ReturnType<typeof loader> | null} */
  let list = null;
  /** @type {Choice[]} */
  let rows = [];

  /** @param {Choice} choice */
  function trackOf({ track }) {
    const lane = scene.lanes.find("spans", track ?? "");
    const process = scene.lanes.find("process", lane?.parent ?? "");
    return [process?.title, lane?.title ?? track].filter(Boolean).join(": ");
  }

  async function render() {
    const pages = await Promise.all(
      scene.outline.members.filter(({ session }) => session.counts.open_spans > 0).map(openSpansOf),
    );
    const items = pages.flatMap((page) => page.items);
    if (items.length === 0) return emptyNote("No span is open now.");
    // Each thread's spans stay together, and so read as its call stack.
    rows = [...Map.groupBy(items, ({ track }) => track).values()].flat();
    const next_cursor = pages.find((page) => page.next_cursor)?.next_cursor ?? null;
    return [
      table(
        rows,
        [
          { title: "Open span", kind: "name", value: ({ name }) => name ?? "" },
          { title: "Track", kind: "name", value: trackOf },
          amount("Has run for", ({ elapsed_ns }) => elapsed_ns ?? null, "ns"),
        ],
        { onOpen: (choice) => selection.goTo(choice), isOpen: (choice) => isSame(choice, scene.choice) },
      ),
      truncationNote({ items, next_cursor }, "that began first"),
    ];
  }

  function flip() {
    replaceParams({ open: !param("open") && 1 });
    void refresh();
  }

  async function refresh() {
    const count = scene.outline.members.reduce((sum, { session }) => sum + session.counts.open_spans, 0);
    const isShown = param("open") !== "";
    toggle.textContent = format.plural(count, "open span");
    toggle.hidden = count === 0 && !isShown;
    toggle.ariaExpanded = String(isShown);
    if (isShown && list) return list.reload();
    list = isShown ? loader("scroll", render) : null;
    fill(element, list?.element);
  }

  /** A span may be chosen on the canvas too. */
  function markChosen() {
    for (const [index, row] of element.querySelectorAll("tbody tr").entries())
      row.ariaCurrent = isSame(rows[index], scene.choice) ? "true" : null;
  }

  selection.listeners.push(markChosen);
  void refresh();
  return { toggle, element, refresh, flip };
}
