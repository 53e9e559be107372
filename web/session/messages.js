// The session's messages, searched on the server.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { go, integerParam, param, range, replaceParams, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";
import { nothingNote } from "./parts.js";
import { callStack } from "./stack.js";

const PAGE_SIZE = 500;
const MAX_MESSAGES = 10000;

/** @type {import("../lib/table.js").Column<Message>[]} */
const COLUMNS = [
  {
    title: "Time",
    value: (row) => row.time_ns,
    show: ({ time_ns, track }) =>
      time_ns !== null &&
      ui.link(timelineHref({ track, start_ns: time_ns, duration_ns: null }), format.offset(time_ns)),
  },
  { title: "Track", kind: "text", value: (row) => row.track, show: (row) => ui.muted(row.track) },
  { title: "Level", kind: "text", value: (row) => row.level, show: (row) => row.level && ui.badge(row.level) },
];

/** @param {Context} context @returns {import("../lib/table.js").Column<Message>} */
function textColumn(context) {
  /** @param {Frame[]} frames */
  const folded = (frames) =>
    h("details", { class: "folded" }, h("summary", {}, "Call stack"), callStack(context, frames));
  const show = (/** @type {Message} */ { text, stack }) => [text, Boolean(stack?.length) && folded(stack ?? [])];
  return { title: "Message", kind: "wrap", value: (row) => row.text, show };
}

/** @param {Context} context */
export function messagesView(context) {
  const order = param("order") || (context.session.state === "live" ? "latest" : "time");
  let limit = Math.min(MAX_MESSAGES, Math.max(PAGE_SIZE, integerParam("limit") ?? 0));
  const list = liveLoader(context, "scroll stacked", async () => {
    const { items, next_cursor } = await context.get("messages", { search: param("q"), order, limit, ...range() });
    if (items.length === 0)
      return nothingNote(param("q") ? `No message contains “${param("q")}”` : "There is no message");
    const more = ui.button("Show more", "", () => {
      limit = Math.min(MAX_MESSAGES, limit * 2);
      replaceParams({ limit });
      void list.reload();
    });
    const columns = [...COLUMNS, textColumn(context)].filter(({ value }) => items.some((row) => value(row) !== null));
    const rest = limit < MAX_MESSAGES ? more : "There are more. Search, or pick a range on the timeline.";
    return [table(items, columns, { rowsAtOnce: limit }), next_cursor && ui.emptyNote(rest)];
  });
  const orders = /** @type {[string, string][]} */ (Object.entries({ time: "oldest first", latest: "newest first" }));
  return [
    ui.toolbar(
      ui.searchBox("Search messages", list.reload),
      ui.picker("Order", orders, order, (order) => go(urlWith({ order }))),
      ui.rangeChip(),
    ),
    list.element,
  ];
}
