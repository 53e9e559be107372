// A project's retention. A change is saved only after a dry run has shown what it would delete.

import { change } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { textArea, textField, typed } from "../lib/form.js";
import * as format from "../lib/format.js";
import { amount } from "../lib/table.js";
import { go } from "../lib/url.js";
import { facts, muted } from "../lib/widgets.js";
import { past, prose, words } from "./columns.js";
import { cards, editorButton, panel } from "./list.js";
import { isAdmin } from "./rights.js";
import { SIZE, TIME, parse, spell, wholeAmountIn, write } from "./units.js";

/** @typedef {import("./projects.js").Project} Project */
/** @typedef {Schemas["RetentionRule"]} Rule */

const FOREVER = "forever";
const EXAMPLE_RULE = '7d {event="pull_request"}';

/** A dry run names a rule by its selector, and the other limits like this. @type {Record<string, string>} */
const LIMITS = {
  retention_age_seconds: "The project's age",
  retention_bytes: "The project's size",
  "--retention-age": "The server's age",
};

/** @param {Rule} rule */
const writeRule = ({ selector, forever, age_seconds }) => `${forever ? FOREVER : write(age_seconds, TIME)} ${selector}`;

/** @param {string} line @returns {Rule} */
function parseRule(line) {
  const [, age, selector] = /^([^{]+?)\s*(\{.*)$/.exec(line) ?? [];
  if (!age) throw new Error(`cannot use “${line}”; write an age and then a selector, such as ${EXAMPLE_RULE}`);
  return age.toLowerCase() === FOREVER
    ? { selector, forever: true }
    : { selector, age_seconds: Math.ceil(parse(age, TIME)) };
}

/** @param {FormData} data @returns {Schemas["ProjectPatch"]} */
function retentionIn(data) {
  const lines = typed(data, "rules")
    .split("\n")
    .map((line) => line.trim());
  return {
    retention_rules: lines.filter(Boolean).map(parseRule),
    retention_age_seconds: wholeAmountIn(data, "age", TIME),
    retention_bytes: wholeAmountIn(data, "size", SIZE),
  };
}

/** @param {Schemas["DryRun"]} dryRun */
function losses({ sessions, stored_bytes, rules, first_sessions }) {
  const total = `${format.plural(sessions, "session")} with ${format.bytes(stored_bytes)}`;
  const isCut = first_sessions.length < sessions;
  return h(
    "div",
    { class: "form" },
    h("p", {}, `${total} would be deleted now. This cannot be undone.`),
    cards(
      rules.filter((rule) => rule.sessions > 0),
      [
        prose("Limit", (row) => LIMITS[row.rule] ?? row.rule),
        amount("Sessions", (row) => row.sessions),
        amount("Stored", (row) => row.stored_bytes, "bytes"),
      ],
    ),
    h(
      "div",
      { class: "choices" },
      cards(first_sessions, [
        prose(isCut ? `The first ${first_sessions.length} sessions` : "Session", (row) => row.name),
        words("Ended", (row) => past(row.idle_since)),
        amount("Stored", (row) => row.stored_bytes, "bytes"),
      ]),
    ),
  );
}

/** A limit that deletes nothing now will do so later, so the question says how each was read. @param {Schemas["ProjectPatch"]} retention */
function terms({ retention_rules, retention_age_seconds: age, retention_bytes: size }) {
  const rules = (retention_rules ?? []).map(({ selector, age_seconds }) =>
    h("div", {}, "Keeps ", h("code", {}, selector), age_seconds ? ` for ${spell(age_seconds)}.` : " forever."),
  );
  return h(
    "div",
    {},
    rules,
    age ? h("div", {}, `Keeps ${rules.length > 0 ? "other " : ""}sessions for ${spell(age)}.`) : null,
    size ? h("div", {}, `Deletes the oldest sessions past ${format.bytes(size)}.`) : null,
  );
}

/** @param {Schemas["ProjectPatch"]} retention @param {Schemas["DryRun"]} dryRun */
function agreesTo(retention, dryRun) {
  const isHarmless = dryRun.sessions === 0;
  const outcome = isHarmless ? h("p", {}, "It would delete no session now.") : losses(dryRun);
  const verb = isHarmless ? "Save" : `Save and delete ${format.plural(dryRun.sessions, "session")}`;
  return confirmed("Save this retention?", h("div", { class: "form" }, terms(retention), outcome), verb);
}

/** @param {Project} project @returns {import("./list.js").Editor} */
const editor = ({ name, retention_rules, retention_age_seconds, retention_bytes }) => ({
  title: "Change retention",
  verb: "Preview",
  fields: () => [
    textArea(
      "Rules",
      "rules",
      {
        class: "code",
        rows: 4,
        value: retention_rules.map(writeRule).join("\n"),
        placeholder: `${FOREVER} {tag=~"v.+"}\n${EXAMPLE_RULE}`,
      },
      `One a line: an age or “${FOREVER}”, and a selector. The first that matches a session counts.`,
    ),
    textField(
      "Age",
      "age",
      { value: write(retention_age_seconds, TIME), placeholder: "the server's" },
      `For the sessions that no rule matches, such as ${TIME.examples}.`,
    ),
    textField(
      "Size",
      "size",
      { value: write(retention_bytes, SIZE), placeholder: "no limit" },
      `Past this the oldest sessions go, whatever the rules say. Such as ${SIZE.examples}.`,
    ),
  ],
  async submit(data) {
    const retention = retentionIn(data);
    const { would_delete } = await change("PATCH", `projects/${name}`, retention, { dry_run: true });
    return (await agreesTo(retention, would_delete)) && change("PATCH", `projects/${name}`, retention);
  },
});

/** @param {Project} project */
export function retentionPanel(project) {
  const rules = project.retention_rules.map((rule) => h("div", { class: "code" }, writeRule(rule)));
  const fault = `Nothing is deleted until the retention is set again: ${project.retention_fault}`;
  return panel(
    "Retention",
    "Sessions are deleted when they are older or larger than this allows. Pinned and live sessions never are.",
    isAdmin(project.name) && editorButton(editor(project), () => go(location.href)),
    project.retention_fault && h("div", { class: "notice error" }, fault),
    facts([
      ["Rules", rules.length > 0 ? rules : muted("none")],
      ["Age", write(project.retention_age_seconds, TIME) || muted("the server's, if it has one")],
      ["Size", project.retention_bytes ? format.bytes(project.retention_bytes) : muted("the server's, if it has one")],
    ]),
  );
}
