// What the server has refused, and who has changed what.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { amount } from "../lib/table.js";
import { describe } from "../lib/tasks.js";
import { param } from "../lib/url.js";
import { field, muted, urlForm } from "../lib/widgets.js";
import { aside, assignments, past, projectColumn, prose, sessionLink, status, words } from "./columns.js";
import { pagedList } from "./list.js";

/** @import { ColumnsOf } from "./columns.js" */

/** @type {Record<string, string>} */
const ACTIONS = {
  session_deleted: "Deleted a session",
  share_created: "Made a share link",
  share_withdrawn: "Withdrew a share link",
  token_created: "Created a token",
  token_revoked: "Revoked a token",
  grant_created: "Added a grant",
  grant_removed: "Removed a grant",
  person_removed: "Removed a person",
  project_created: "Created a project",
  project_changed: "Changed a project",
  target_created: "Added a target",
  target_deleted: "Removed a target",
};

/** @param {AbortSignal} signal */
export const rejectionsTab = (signal) =>
  pagedList(signal, {
    name: "rejections",
    title: "Rejections",
    about:
      "The uploads, batches and pushes that this server has refused since it started: the latest 1,000, the newest first.",
    load: (query) => get("rejections", query, signal),
    columns: /** @type {ColumnsOf<"rejections">} */ ([
      words("Latest", (row) => [past(row.time), aside(row.count > 1 && ["first ", past(row.first_time)])]),
      amount("Times", (row) => row.count),
      prose("Why", (row) => [
        describe(row.detail),
        aside(
          row.status === 200
            ? status("warning", "only a part was refused")
            : `${row.status} ${format.fromSnakeCase(row.code)}`,
        ),
      ]),
      prose("Request", (row) => [row.name, aside(row.path)]),
      prose("Sender", (row) => [row.sender, aside(row.user_agent)]),
      projectColumn("unknown"),
    ]),
    empty: "Nothing has been refused. If a capture is missing, it has not reached this server since it started.",
    isLive: true,
  }).element;

function auditFilter() {
  const options = [["", "any"], ...Object.entries(ACTIONS)].map(([value, text]) =>
    h("option", { value, selected: value === param("action") }, text),
  );
  const onchange = () => form.requestSubmit();
  const form = urlForm(
    h(
      "label",
      {},
      muted("Action"),
      h("select", { name: "action", "aria-label": "Action", "data-key": "action", onchange }, options),
    ),
    field("Who", "actor", { placeholder: "a whole name" }),
    field("Subject", "subject", { placeholder: "a whole id or name" }),
    h("button", { "data-key": "filter" }, "Filter"),
  );
  return form;
}

/** @param {AbortSignal} signal */
export function auditTab(signal) {
  const filter = { action: param("action"), actor: param("actor"), subject: param("subject") };
  return pagedList(signal, {
    name: "audit",
    title: "Audit",
    about: "Who deleted, shared or granted what, the newest first. An entry is kept for 400 days.",
    controls: auditFilter(),
    load: (query) => get("audit", { ...query, ...filter }, signal),
    columns: /** @type {ColumnsOf<"audit">} */ ([
      words("Time", (row) => format.date(row.time)),
      prose("Who", ({ actor }) => [actor.name, " ", actor.name !== actor.kind && muted(actor.kind)]),
      words("Action", (row) => ACTIONS[row.action]),
      prose("Subject", (row) => [
        row.action.startsWith("share_") ? sessionLink(row.subject, row.subject) : row.subject,
        aside(assignments(row.detail)),
      ]),
      projectColumn("all"),
    ]),
    empty: Object.values(filter).some(Boolean)
      ? "No entry matches."
      : "Nothing has been deleted, shared or granted yet.",
  }).element;
}
