// The list of sessions.

import { access, get, projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { amount, table } from "../lib/table.js";
import { loader, poll } from "../lib/tasks.js";
import { ROOT, go, href, param, replaceParams, selectorOf, urlWith } from "../lib/url.js";
import { badge, button, emptyNote, link, muted, picker, searchBox, spacer, toolbar } from "../lib/widgets.js";
import { uploader } from "../list/uploads.js";

const PAGE_SIZE = 100;
const REFRESH_MS = 2000;
const STATES = ["live", "complete", "partial", "empty"];
/** A whole commit id or UUID would push the other labels out of sight. */
const HASH = /^([0-9a-f]{40,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/;
const CONTENTS = /** @type {const} */ (["span", "sample", "step", "message", "counter_point", "open_span"]);

/** A session's labels, each a link to the sessions that share it. @param {Session} session */
export function labelChips({ labels, name }) {
  const informative = Object.entries(labels).filter(([key, value]) => key !== "service_name" || value !== name);
  return informative.map(([key, value]) => {
    const url = href("", { q: selectorOf(key, value) });
    const shown = HASH.test(value) ? value.slice(0, 8) : value;
    const properties = { class: "label", href: access.scopes.includes("read") && url, title: `${key}=${value}` };
    return h("a", properties, muted(`${key}=`), shown);
  });
}

/** @param {Session} session */
export function contents({ counts }) {
  const kind = CONTENTS.find((noun) => counts[`${noun}s`] > 0);
  return kind ? format.plural(counts[`${kind}s`], format.fromSnakeCase(kind)) : "";
}

function firstSteps() {
  const token = access.token_required ? ' -H "Authorization: Bearer $TRACEDOCK_TOKEN"' : "";
  const server = ROOT.href.replace(/\/$/, "");
  const canDrop = access.scopes.includes("ingest");
  return h(
    "div",
    { class: "card" },
    h("h1", {}, "No sessions yet"),
    access.token_required && [
      h("p", {}, "Sending needs a token with the scope ingest:"),
      h("pre", {}, "export TRACEDOCK_TOKEN=…"),
    ],
    h("p", {}, canDrop ? "Drop a trace or a profile on this page, or send one:" : "Send a trace or a profile:"),
    h("pre", {}, `curl${token} -T trace.json ${server}/api/v1/uploads/`),
    h("p", {}, "Or capture a program that is built with Tracy, or that writes a profile:"),
    h(
      "pre",
      {},
      `export TRACEDOCK_URL=${server}\ntracedock run -- ./tracy_program\ntracedock run --collect 'out/*' -- ./program`,
    ),
  );
}

/** @param {AbortSignal} signal */
export function sessionsPage(signal) {
  let limit = PAGE_SIZE;
  const project = param("project");
  const readable = projectsWith("read");
  /** The sessions that are ticked for a comparison. @type {Map<string, Session>} */
  const ticked = new Map();
  const compare = button("Compare", "Tick two sessions to compare them", () => {
    const [base, head] = [...ticked.values()].sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
    go(href("compare", { base: base.id, head: head.id }));
  });
  compare.disabled = true;

  /** @param {Session} session */
  function tickBox(session) {
    const onchange = () => {
      if (!ticked.delete(session.id)) ticked.set(session.id, session);
      compare.disabled = ticked.size !== 2;
    };
    const naming = { "data-key": session.id, "aria-label": `Compare ${session.name}` };
    return h("input", { type: "checkbox", checked: ticked.has(session.id), onchange, ...naming });
  }

  /** @type {import("../lib/table.js").Column<Session>} */
  const projectColumn = { title: "Project", kind: "text", value: (row) => row.project };
  /** @type {import("../lib/table.js").Column<Session>[]} */
  const columns = [
    { title: "", kind: "text", value: () => null, show: tickBox },
    {
      title: "Name",
      kind: "name",
      value: (row) => row.name,
      show: (row) => link(href(`sessions/${row.id}`), row.name),
    },
    ...(readable.length > 1 ? [projectColumn] : []),
    {
      title: "State",
      kind: "text",
      value: (row) => row.state,
      show: ({ state, end_reason: why }) => [
        badge(state),
        why && why !== "finished" && muted(" ", format.fromSnakeCase(why)),
      ],
    },
    { title: "Labels", kind: "name", value: () => null, show: labelChips },
    { title: "Format", kind: "text", value: (row) => row.format },
    { title: "Holds", value: contents },
    amount("Duration", (row) => row.duration_ns, "ns"),
    amount("Stored", (row) => row.stored_bytes, "bytes"),
    {
      title: "Created",
      value: (row) => row.created_at,
      show: (row) => h("time", { title: format.date(row.created_at) }, format.ago(row.created_at)),
    },
  ];

  /** @type {{key: string, content: Child}} */
  let drawn = { key: "", content: null };
  const list = loader("scroll", async () => {
    const text = param("q").trim();
    const state = param("state");
    if (text.startsWith("{") && !text.endsWith("}")) return emptyNote('A selector looks like {branch="main"}.');
    const filter = text.startsWith("{") ? { selector: text } : { search: text };
    const page = await get("sessions", { ...filter, state, project, limit }, signal);
    const key = JSON.stringify([page, text, state, page.items.map((row) => format.ago(row.created_at))]);
    if (key !== drawn.key) drawn = { key, content: draw(page, Boolean(text || state)) };
    return drawn.content;
  });

  /** @param {Page<Session>} page @param {boolean} isFiltered */
  function draw({ items, next_cursor }, isFiltered) {
    if (items.length === 0) return isFiltered ? emptyNote("No session matches.") : firstSteps();
    const older = button("Show older sessions", "", () => {
      limit += PAGE_SIZE;
      void list.reload();
    });
    return [table(items, columns, { rowsAtOnce: limit }), next_cursor && emptyNote(older)];
  }

  void poll(signal, REFRESH_MS, list.reload);
  /** @type {[string, string][]} */
  const states = ["", ...STATES].map((state) => [state, state || "any"]);
  /** @type {[string, string][]} */
  const projects = ["", ...readable].map((name) => [name, name || "all"]);
  const uploads = projectsWith("ingest").some((name) => !project || name === project)
    ? uploader(signal, project)
    : null;
  return [
    toolbar(
      searchBox('Name, label or {branch="main"}', list.reload),
      readable.length > 1 && picker("Project", projects, project, (name) => go(urlWith({ project: name }))),
      picker("State", states, param("state"), (state) => {
        replaceParams({ state });
        void list.reload();
      }),
      spacer(),
      compare,
      uploads?.controls,
    ),
    uploads?.notices,
    list.element,
  ];
}
