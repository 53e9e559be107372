// The waits for each lock and its holds. A row opens the longest of them.

import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { range } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { eventTable, holdersOf, listWithPanel, nothingNote, startLink } from "./parts.js";

/** @type {import("../lib/table.js").Column<LockStats>[]} */
const COLUMNS = [
  { title: "Lock", kind: "name", value: (row) => row.name },
  amount("Waits", (row) => row.waits.count),
  amount("Waited", (row) => row.waits.total_ns, "ns"),
  amount("Longest wait", (row) => row.waits.max_ns, "ns"),
  amount("Still waiting", (row) => row.waits.open),
  amount("Holds", (row) => row.holds.count),
  amount("Held", (row) => row.holds.total_ns, "ns"),
  amount("Longest hold", (row) => row.holds.max_ns, "ns"),
  amount("Still holding", (row) => row.holds.open),
];

/** The threads that still hold or wait for a lock, which shows a deadlock. @param {LockStats[]} locks */
function openLocksTable(locks) {
  const matches = ui.searchTest();
  const rows = locks.filter(({ name }) => matches(name)).flatMap((lock) => [...lock.open_holds, ...lock.open_waits]);
  return (
    rows.length > 0 &&
    table(rows, [
      { title: "Thread", kind: "name", value: (row) => row.track },
      { title: "Still", kind: "text", value: (row) => (row.kind === "lock_hold" ? "holds" : "waits for") },
      { title: "Lock", kind: "name", value: (row) => row.name },
      { title: "Held by", kind: "name", value: holdersOf },
      amount("So far", (row) => row.elapsed_ns, "ns"),
      { title: "Since", value: (row) => row.start_ns, show: startLink },
    ])
  );
}

/** @param {Context} context @param {string} name */
async function lockDetails({ get, session, signal }, name) {
  const { items } = await get("locks", { name, slowest: 10, ...range() });
  if (items.length === 0) return nothingNote("No thread waits for this lock or holds it");
  /** @param {string} title @param {Interval[]} events */
  const longest = (title, events) => events.length > 0 && ui.section(title, eventTable(events));
  return [
    leads(session, { name, kind: "lock" }, { signal, except: "locks" }),
    items.map((lock) => [
      ui.muted(filePath(format.place(lock))),
      longest("Still waiting", lock.open_waits),
      longest("Still holding", lock.open_holds),
      longest("Longest waits", lock.longest_waits),
      longest("Longest holds", lock.longest_holds),
    ]),
  ];
}

/** @param {Context} context */
export function locksView(context) {
  const list = listWithPanel(context, {
    label: "Filter locks",
    describe: (name) => lockDetails(context, name),
    /** @param {import("./parts.js").DrawList<LockStats>} draw */
    async load(draw) {
      const page = await context.get("locks", { slowest: 1, limit: 1000, ...range() });
      if (page.items.length === 0) return () => nothingNote("No thread waits for a lock or holds one");
      return () => [
        draw(page.items, COLUMNS),
        truncationNote(page, "locks most waited for"),
        openLocksTable(page.items),
      ];
    },
  });
  const help = ui.hint("Click a row for its longest waits and holds");
  return [ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), help), list.element];
}
