// What the server dials: Tracy programs and Go services.

import { change, get, projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkField, fieldSet, parseLabels, textArea, textField, typed } from "../lib/form.js";
import * as format from "../lib/format.js";
import { param } from "../lib/url.js";
import { muted } from "../lib/widgets.js";
import { aside, assignments, past, projectColumn, prose, sessionLink, status, words } from "./columns.js";
import { pagedList } from "./list.js";
import { keeping } from "./recordings.js";
import { isAdmin, projectChoice } from "./rights.js";
import { TIME, amountIn, wholeAmountIn, write } from "./units.js";

/** @import { ColumnsOf } from "./columns.js" */

const GO_PROFILES = ["cpu", "heap", "goroutine", "block", "mutex"];
const DISCOVERY_PROJECT = "default";

/** @type {Record<string, Parameters<typeof status>[0]>} */
const PROGRAM_TONES = { capturing: "live", captured: "complete", unknown_protocol: "error", failed: "error" };

/** @param {string} unnamed What the sessions are called if the target has no name. */
const sessionFields = (unnamed) => [
  textField("Name", "name", { placeholder: unnamed }),
  textArea("Labels", "labels", {}, "One name=value a line."),
  projectChoice(),
];

/** @param {FormData} data */
const sessionTerms = (data) => ({
  name: typed(data, "name") || null,
  labels: parseLabels(typed(data, "labels")),
  project: typed(data, "project"),
});

/** @type {import("./list.js").Editor} */
const NEW_TRACY_TARGET = {
  title: "New Tracy target",
  verb: "Add",
  fields: () => [
    textField(
      "Address",
      "address",
      { required: true, placeholder: "host:8086" },
      "It must be inside the server's --tracy-allow.",
    ),
    sessionFields("the program's own"),
    textField("New part every", "rotate", {}, `Makes the capture a recording, with parts this long: ${TIME.examples}.`),
    textField(
      "Keep the last",
      "keep",
      {},
      "Makes it a flight recorder, which deletes the parts that are older than this.",
    ),
    textArea("Also keep a part if", "keep_if", { placeholder: "max(Frame) > 50ms" }, "One condition a line."),
  ],
  submit: (data) =>
    change("POST", "tracy/targets", {
      address: typed(data, "address"),
      ...sessionTerms(data),
      rotate_seconds: amountIn(data, "rotate", TIME),
      keep_seconds: amountIn(data, "keep", TIME),
      keep_if: typed(data, "keep_if") || null,
    }),
};

/** @param {AbortSignal} signal */
const tracyTargets = (signal) =>
  pagedList(signal, {
    name: "targets",
    title: "Tracy targets",
    about: "The server dials each of these addresses, and captures every new run of the program there.",
    load: (query) => get("tracy/targets", query, signal),
    columns: /** @type {ColumnsOf<"tracy/targets">} */ ([
      prose("Address", (row) => [row.address, aside(row.name), aside(assignments(row.labels))]),
      projectColumn(),
      prose("State", (row) => [row.capturing ? status("live", "capturing") : status("", "waiting"), aside(row.detail)]),
      prose("Keeps", (row) => [
        keeping(row),
        aside(row.rotate_seconds && `in parts of ${write(row.rotate_seconds, TIME)}`),
      ]),
      words("Latest session", (row) => sessionLink(row.session) ?? muted("none")),
    ]),
    empty: `There is no Tracy target. ${isAdmin() ? "Add" : "An admin can add"} one to capture each run of a program.`,
    add: isAdmin() && NEW_TRACY_TARGET,
    remove: {
      verb: "Remove",
      what: (row) => `the target ${row.address}`,
      consequence: () => "A capture that it is making stops, and the program runs on. Its sessions stay.",
      route: (row) => `tracy/targets/${row.id}`,
      isAllowed: (row) => isAdmin(row.project),
    },
    isLive: true,
  }).element;

/** @param {AbortSignal} signal */
const programsHeard = (signal) =>
  pagedList(signal, {
    name: "programs",
    title: "Programs heard",
    about: "The Tracy programs that have announced themselves to this server since it started, the latest first.",
    load: (query) => get("tracy/clients", query, signal),
    columns: /** @type {ColumnsOf<"tracy/clients">} */ ([
      prose("Program", (row) => [row.program, aside(row.pid !== null && `process ${row.pid}`)]),
      words("Address", (row) => row.address),
      prose("State", (row) => [
        status(PROGRAM_TONES[row.state] ?? "", format.fromSnakeCase(row.state)),
        aside(row.detail),
      ]),
      words("Last heard", (row) => past(row.last_seen_at)),
      words("Latest session", (row) => sessionLink(row.session) ?? muted("none")),
    ]),
    empty: [
      "None has been heard. The server listens only if it is started with ",
      h("code", {}, "--tracy-discover"),
      ".",
    ],
    isLive: true,
  }).element;

/** @param {AbortSignal} signal */
export function tracyTab(signal) {
  const seesDiscovery =
    projectsWith("read").includes(DISCOVERY_PROJECT) && ["", DISCOVERY_PROJECT].includes(param("project"));
  return [tracyTargets(signal), seesDiscovery && programsHeard(signal)];
}

/** @type {import("./list.js").Editor} */
const NEW_SCRAPE_TARGET = {
  title: "New scrape target",
  verb: "Add",
  fields: () => [
    textField(
      "URL",
      "url",
      { required: true, placeholder: "http://host:6060" },
      "It must be inside the server's --scrape-allow.",
    ),
    sessionFields("its host and port"),
    textField("Interval", "interval", { placeholder: "15s" }, "From 1s to 1h."),
    fieldSet(
      "Profiles",
      h(
        "div",
        { class: "choices" },
        GO_PROFILES.map((value) => checkField(value, "profile", { value })),
      ),
      muted("With none ticked, it fetches the one in the URL, or else all. Go runs only one CPU profiler at a time."),
    ),
  ],
  submit: (data) =>
    change("POST", "scrape/targets", {
      url: typed(data, "url"),
      ...sessionTerms(data),
      interval_seconds: wholeAmountIn(data, "interval", TIME),
      profiles: data.has("profile") ? data.getAll("profile") : undefined,
    }),
};

/** @param {Answer<Routes["scrape/targets"]>["items"][number]} target */
function scrapeState({ scraping, detail }) {
  if (!detail) return scraping ? status("complete", "scraping") : status("", "waiting");
  return [scraping ? status("warning", "partly failing") : status("error", "failing"), aside(detail)];
}

/** @param {AbortSignal} signal */
export const scrapingTab = (signal) =>
  pagedList(signal, {
    name: "targets",
    title: "Scrape targets",
    about:
      "The server fetches the profiles of these Go services from /debug/pprof, and stores them in rolling sessions.",
    load: (query) => get("scrape/targets", query, signal),
    columns: /** @type {ColumnsOf<"scrape/targets">} */ ([
      prose("Service", (row) => [row.name, aside(row.url), aside(assignments(row.labels))]),
      projectColumn(),
      prose("State", scrapeState),
      prose("Profiles", (row) => [row.profiles.join(", "), aside(`every ${write(row.interval_seconds, TIME)}`)]),
      words("Last stored", (row) => (row.last_success_at ? past(row.last_success_at) : "never")),
      words("Latest session", (row) => sessionLink(row.session) ?? muted("none")),
    ]),
    empty: `There is no scrape target. ${isAdmin() ? "Add" : "An admin can add"} a service that imports net/http/pprof.`,
    add: isAdmin() && NEW_SCRAPE_TARGET,
    remove: {
      verb: "Remove",
      what: (row) => `the target ${row.name}`,
      consequence: () => "The server stops fetching its profiles. Its sessions stay.",
      route: (row) => `scrape/targets/${row.id}`,
      isAllowed: (row) => isAdmin(row.project),
    },
    isLive: true,
  }).element;
