// Projects, and for each what it holds and its quotas.

import { change, get, read } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { textField, typed } from "../lib/form.js";
import * as format from "../lib/format.js";
import { amount } from "../lib/table.js";
import { go, href, param, replaceParams, selectorOf } from "../lib/url.js";
import { facts, link, muted, picker } from "../lib/widgets.js";
import { prose, status } from "./columns.js";
import { editorButton, pagedList, panel } from "./list.js";
import { retentionPanel } from "./retention.js";
import { isServerAdmin } from "./rights.js";
import { SIZE, wholeAmountIn, write } from "./units.js";

/** @import { ColumnsOf } from "./columns.js" */

/** @typedef {Answer<Routes["projects/{name}"]>} Project */

/** @param {string} name @param {AbortSignal} signal @returns {Promise<Project>} */
const getProject = async (name, signal) =>
  JSON.parse(await read(`projects/${encodeURIComponent(name)}`, {}, { signal }));

/** @param {string} name @param {Query} query @param {AbortSignal} signal @returns {Promise<Answer<Routes["projects/{name}/usage"]>>} */
const getUsage = async (name, query, signal) => JSON.parse(await read(`projects/${name}/usage`, query, { signal }));

/** @type {import("./list.js").Column<Schemas["Usage"]>[]} */
const USAGE_COLUMNS = [
  amount("Sessions", (row) => row.sessions),
  amount("Live", (row) => row.live_sessions),
  amount("Pinned", (row) => row.pinned_bytes, "bytes"),
  amount("Stored", (row) => row.stored_bytes, "bytes"),
];

/** @param {number} used @param {number | null} quota @param {string} unit */
function quotaUse(used, quota, unit) {
  if (quota === null) return muted("none");
  const share = used < quota ? muted(`(${format.percent(used / quota)})`) : status("error", "full");
  return [`${format.quantity(used, unit)} of ${format.quantity(quota, unit)} `, share];
}

/** @param {string} name */
const projectHref = (name) => href("settings", { tab: "projects", name, project: param("project") && name });

/** @type {import("./list.js").Editor} */
const NEW_PROJECT = {
  title: "New project",
  verb: "Create",
  fields: () => [
    textField(
      "Name",
      "name",
      { required: true },
      "Up to 64 of a-z, 0-9 and -_. A project cannot be renamed or deleted.",
    ),
    h("p", {}, "Once there are several projects, an agent whose tenant (X-Scope-OrgID) is none of them is refused."),
  ],
  async submit(data) {
    go(projectHref((await change("POST", "projects", { name: typed(data, "name") })).name));
  },
};

/** @param {AbortSignal} signal */
const projects = (signal) =>
  pagedList(signal, {
    name: "projects",
    title: "Projects",
    about:
      "Every session and target belongs to one project. Open one for what takes its room, its retention and its quotas.",
    load: (query) => get("projects", query, signal),
    columns: /** @type {ColumnsOf<"projects">} */ ([
      prose("Name", (row) => [
        link(projectHref(row.name), row.name),
        row.retention_fault && [" ", status("error", "retention is not working")],
      ]),
      ...USAGE_COLUMNS,
      { title: "Quota", value: () => null, show: (row) => quotaUse(row.stored_bytes, row.quota_bytes, "bytes") },
    ]),
    empty: "No project is open to you.",
    add: isServerAdmin() && NEW_PROJECT,
  }).element;

/** @param {Project} project @returns {import("./list.js").Editor} */
const quotaEditor = ({ name, quota_bytes, quota_live_sessions }) => ({
  title: "Change quotas",
  verb: "Save",
  fields: () => [
    textField(
      "Stored data",
      "size",
      { value: write(quota_bytes, SIZE), placeholder: "no quota" },
      `Such as ${SIZE.examples}.`,
    ),
    textField("Live sessions", "live", { type: "number", min: 1, value: quota_live_sessions, placeholder: "no quota" }),
  ],
  submit: (data) =>
    change("PATCH", `projects/${name}`, {
      quota_bytes: wholeAmountIn(data, "size", SIZE),
      quota_live_sessions: typed(data, "live") ? Number(typed(data, "live")) : null,
    }),
});

/** @param {Project} project */
const quotaPanel = (project) =>
  panel(
    "Quotas",
    "At a quota, new data is refused and nothing is deleted. To keep taking data, set retention's size well below it.",
    isServerAdmin() && editorButton(quotaEditor(project), () => go(location.href)),
    facts([
      ["Stored data", quotaUse(project.stored_bytes, project.quota_bytes, "bytes")],
      ["Live sessions", quotaUse(project.live_sessions, project.quota_live_sessions, "")],
    ]),
  );

/** @param {string | null} name @param {string} project */
function consumer(name, project) {
  if (name === null) return muted("all others");
  if (param("by") === "sender") return name || muted("sent with no token");
  return link(href("", { q: selectorOf("service_name", name), project }), name);
}

/** @param {AbortSignal} signal @param {Project} project */
function usagePanel(signal, { name, sessions, stored_bytes, pinned_bytes }) {
  /** @param {string} by */
  const regroup = (by) => {
    replaceParams({ by, usage_pages: null });
    void list.reload();
  };
  /** @type {{reload: () => unknown, element: Child}} */
  const list = pagedList(signal, {
    name: "usage",
    title: "Usage",
    about: `${format.bytes(stored_bytes)} in ${format.plural(sessions, "session")}, of which ${format.bytes(pinned_bytes)} is pinned.`,
    controls: picker(
      "By",
      [
        ["", "service"],
        ["sender", "sender"],
      ],
      param("by"),
      regroup,
    ),
    load: ({ limit, cursor }) => getUsage(name, { by: param("by") || "service", limit, cursor }, signal),
    columns: /** @type {ColumnsOf<"projects/{name}/usage">} */ ([
      prose("Name", (row) => consumer(row.name, name)),
      ...USAGE_COLUMNS,
    ]),
    empty: "Nothing has been sent to this project yet.",
  });
  return list.element;
}

/** @param {AbortSignal} signal */
export async function projectsTab(signal) {
  const name = param("name");
  // Choosing another project in the header leaves the one that was open.
  if (!name || (param("project") || name) !== name) return projects(signal);
  const project = await getProject(name, signal);
  return [
    h("h1", {}, link(href("settings", { tab: "projects" }), "Projects"), " / ", project.name),
    retentionPanel(project),
    quotaPanel(project),
    usagePanel(signal, project),
  ];
}
