// A summary of what happened to a session, with its diagnostics, the program's output and its other facts.

import { access } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { filePath } from "../lib/path.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { describe, liveLoader } from "../lib/tasks.js";
import { badge, button, facts, muted, pairs, section } from "../lib/widgets.js";
import { labelChip } from "../list/summary.js";
import { download } from "./download.js";
import { recordingSection } from "./relatives.js";
import { callStack } from "./stack.js";

const OUTPUT_LINES = 200;
const MAX_FILES = 1000;
/** `tracedock run` keeps half of this from each end of the output. */
const KEPT_OUTPUT_BYTES = 64 * 1024;
/** The escape sequences that set a terminal's colours, move its cursor or make a link (ECMA-48's CSI and OSC). */
const TERMINAL_CODES = /(?!\s)\p{Cc}(?:\[[0-?]*[ -/]*[@-~]|\]\P{Cc}*(?!\s)\p{Cc}\\?)/gu;

/** The state in a sentence or two, and whether to show it above every view. @param {Session} session */
export function stateSummary({ state, end_reason, diagnostics, exit_status, exit_signal }) {
  const serious = diagnostics.filter(({ severity }) => severity !== "info");
  const cause = diagnostics.find(({ code }) => code === end_reason) ?? serious.at(0);
  const reason = cause?.message ?? (end_reason && end_reason !== "finished" ? format.fromSnakeCase(end_reason) : null);
  const why = reason ? `: ${reason.replace(/^nothing was captured: /, "")}.` : ".";
  const sentence = {
    live: "The capture is running, and this page follows it.",
    complete: reason ? `The capture is complete, with a warning${why}` : "The capture is complete. Nothing was lost.",
    partial: `Part of this capture is missing${why}`,
    empty: `Nothing was captured${why}`,
  }[state];
  const exit = exit_signal ? `was killed by signal ${exit_signal}` : exit_status && `exited with status ${exit_status}`;
  const needsNotice = state === "partial" || state === "empty" || (state === "complete" && Boolean(reason || exit));
  return { text: exit && !reason?.includes(exit) ? `${sentence} The program ${exit}.` : sentence, needsNotice };
}

/**
 * What the program or the tool printed: kept by `tracedock run`, or found among a file's events.
 * @param {Context} context
 */
async function outputOf({ session, get }) {
  const { output_head, output_tail, output_bytes } = session.metadata ?? {};
  const gap = Number(output_bytes) <= KEPT_OUTPUT_BYTES ? "" : "\n[…]\n";
  if (output_head || output_tail) return [output_head, output_tail].filter(Boolean).join(gap);
  if (session.counts.messages === 0) return "";
  const { items } = await get("messages", { order: "latest", limit: OUTPUT_LINES });
  const printed = items.filter((message) => message.is_output).reverse();
  return printed.map(({ text }) => text).join("\n");
}

/** @param {unknown} value @returns {Child} */
function nested(value) {
  if (value === null || typeof value !== "object") return format.text(value);
  if (Array.isArray(value)) return value.map((each) => h("div", {}, format.text(each)));
  return facts(pairs(/** @type {Attributes} */ (value)));
}

/** @param {Session["diagnostics"]} diagnostics */
function diagnosticsTable(diagnostics) {
  return table(diagnostics, [
    {
      title: "Severity",
      kind: "text",
      value: (row) => row.severity ?? null,
      show: (row) => row.severity && badge(row.severity),
    },
    { title: "What happened", kind: "wrap", value: (row) => row.message },
    { title: "Code", kind: "text", value: (row) => row.code, show: (row) => muted(row.code) },
    { title: "Times", value: (row) => format.number(row.count) },
  ]);
}

/** The files that were uploaded, each of which can be downloaded. @param {Context} context */
async function filesSection({ session, get }) {
  if (!session.has_original) return null;
  const page = await get("files", { limit: MAX_FILES });
  const problem = h("div");
  /** @param {unknown} error */
  const report = (error) => fill(problem, h("div", { class: "notice error", role: "alert" }, describe(error)));
  /** @param {string | null} file Null for one that was sent with no name. */
  const saver = (file) =>
    button(
      "Save",
      `Download ${file ?? "it"}`,
      () => void download(session, { format: "original", file }).catch(report),
    );
  const files = table(page.items, [
    { title: "File", kind: "name", value: (row) => row.name, show: (row) => filePath(row.name) ?? muted("(no name)") },
    amount("Size", (row) => row.bytes, "bytes"),
    { title: "", kind: "text", value: () => null, show: (row) => saver(row.name) },
  ]);
  return section("Files", h("div", { class: "files" }, files), truncationNote(page, "first files"), problem);
}

/** @param {Session} session */
function holdings({ counts }) {
  const held = Object.entries(counts).filter(([, count]) => count > 0);
  // A stored sample is a stack, which stands for many that the profiler took.
  const nameOf = (/** @type {string} */ kind) => (kind === "samples" ? "sampled stacks" : format.fromSnakeCase(kind));
  return held.map(([kind, count]) => `${nameOf(kind)}: ${format.number(count)}`).join(" · ");
}

/** @param {Session} session */
function labelsInFull({ labels, project }) {
  const chips = Object.entries(labels).map(([key, value]) => labelChip(key, value, project, value));
  return chips.length > 0 && h("div", { class: "labels in-full" }, chips);
}

/** @param {Context} context */
export function overviewView(context) {
  return liveLoader(context, "scroll prose", async () => {
    const { session } = context;
    const [printed, files, recording] = await Promise.all([
      outputOf(context),
      filesSection(context),
      recordingSection(context),
    ]);
    const output = printed.replace(TERMINAL_CODES, "");
    const { crash, command, ...rest } = session.metadata ?? {};
    const crashStack = /** @type {{stack?: unknown} | undefined} */ (crash)?.stack;
    const others = Object.entries(rest).filter(([key]) => !key.startsWith("output_"));
    return [
      h("p", { class: "lead" }, stateSummary(session).text),
      access.include_private === false && muted("This link leaves out the command, the output and the original file."),
      session.diagnostics.length > 0 &&
        section("Diagnostics", h("div", { class: "stacked" }, diagnosticsTable(session.diagnostics))),
      Array.isArray(crashStack) && section("Where it crashed", callStack(context, crashStack)),
      recording,
      output && section("Output", h("pre", {}, output)),
      section(
        "Session",
        facts([
          ["Id", session.id],
          ["Project", session.project],
          ["Labels", labelsInFull(session)],
          ["Pinned", session.pinned && "Yes, so retention never deletes it"],
          ["Sent by", session.sent_by],
          ["Command", command !== undefined && h("code", {}, [command].flat().map(format.text).join(" "))],
          ["Started", format.date(session.started_at)],
          ["Duration", session.duration_ns !== null && format.duration(session.duration_ns)],
          ["Exit status", session.exit_status],
          ["Stored", format.bytes(session.stored_bytes)],
          ["Holds", holdings(session)],
        ]),
      ),
      files,
      others.length > 0 &&
        section("About the run", facts(others.map(([key, value]) => [format.fromSnakeCase(key), nested(value)]))),
    ];
  }).element;
}
