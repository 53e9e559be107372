// Tokens, and a person's own tokens from `tracedock login`.

import { access, change, get, projectsWith, storeToken } from "../lib/api.js";
import { copyField } from "../lib/copy.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { checkField, fieldSet, textField, typed } from "../lib/form.js";
import * as format from "../lib/format.js";
import { go, param } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";
import { aside, past, prose, status, words } from "./columns.js";
import { pagedList } from "./list.js";
import { isAdmin, isServerAdmin } from "./rights.js";
import { TIME, wholeAmountIn } from "./units.js";

/** @import { ColumnsOf } from "./columns.js" */

/** @typedef {Answer<Routes["tokens"]>["items"][number]} Token */

const SCOPES = {
  ingest: "upload, stream and push",
  read: "query, download and share",
  edit: "read, and rename, label, pin and delete sessions",
  admin: "all of that, and manage tokens, roles, targets and retention",
};

/** @param {Token} token */
function expiry({ expires_at }) {
  if (!expires_at) return "never";
  return Date.parse(expires_at) > Date.now() ? format.date(expires_at) : status("error", "expired");
}

/** @type {import("./list.js").Column<Token>[]} */
const COLUMNS = [
  prose("Name", (row) => [row.name, aside(row.person && `personal token of ${row.person}`)]),
  prose("Scopes", (row) => row.scopes.join(", ")),
  prose("Projects", (row) => row.projects?.join(", ") ?? "all"),
  words("Created", (row) => past(row.created_at)),
  words("Last used", (row) => (row.last_used_at ? past(row.last_used_at) : "never")),
  words("Expires", expiry),
];

/** @param {string} route @returns {import("./list.js").Removal<Token>} */
const revocation = (route) => ({
  verb: "Revoke",
  what: (row) => `the token ${row.name}`,
  consequence: (row) => [
    "It stops working at once, and so do the share links that it made.",
    row.name === access.name && h("strong", {}, " You are signed in with a token of this name, and may lose access."),
  ],
  route: (row) => `${route}/${row.id}`,
});

/** @param {(keyof typeof SCOPES)[]} names */
export function scopeFields(...names) {
  const boxes = names.map((name) => checkField([name, muted(`: ${SCOPES[name]}`)], "scope", { value: name }));
  return fieldSet("Scopes", boxes);
}

/** @param {FormData} data */
export function scopesIn(data) {
  if (!data.has("scope")) throw new Error("tick at least one scope");
  return data.getAll("scope");
}

function projectFields() {
  const names = projectsWith("admin");
  if (names.length < 2 && !isServerAdmin()) return null;
  const boxes = names.map((name) => checkField(name, "project", { value: name, checked: name === param("project") }));
  const all = isServerAdmin() ? "every project, also those that are made later" : "all of these";
  return fieldSet("Projects", h("div", { class: "choices" }, boxes), muted(`With none ticked, it holds in ${all}.`));
}

/** @param {Schemas["CreatedToken"]} token @param {Child} [note] */
const showSecret = ({ name, secret }, note) =>
  dialog(`The token ${name}`, (close) => [
    h("p", {}, "Copy it now. The server keeps only its hash, so it cannot be shown again."),
    copyField("Secret", secret),
    note && h("p", {}, note),
    h("div", { class: "buttons" }, button("Done", "", close)),
  ]);

/** @type {import("./list.js").Editor} */
const NEW_TOKEN = {
  title: "New token",
  verb: "Create",
  fields: () => [
    textField("Name", "name", { required: true, placeholder: "ci" }, "The sessions that it sends show this name."),
    scopeFields("ingest", "read", "edit", "admin"),
    projectFields(),
    textField("Expires after", "expiry", { placeholder: "never" }, `Such as ${TIME.examples}.`),
  ],
  async submit(data) {
    const token = await change("POST", "tokens", {
      name: typed(data, "name"),
      scopes: scopesIn(data),
      projects: data.has("project") ? data.getAll("project") : undefined,
      expires_in_seconds: wholeAmountIn(data, "expiry", TIME),
    });
    void showSecret(token);
  },
};

/** The first token closes an open server, so it is one with which the visitor can go on. @type {import("./list.js").Editor} */
const FIRST_TOKEN = {
  title: "New token",
  verb: "Create and lock the server",
  fields: () => [
    h(
      "div",
      { class: "notice warning" },
      "The first token locks this server. From then on every browser, command and agent needs a token, " +
        "and revoking all tokens does not open it again.",
    ),
    h("p", {}, "So the first is an admin token of every project, and this browser signs in with it."),
    textField("Name", "name", { required: true, value: "admin" }),
  ],
  async submit(data) {
    const token = await change("POST", "tokens", { name: typed(data, "name"), scopes: ["admin"] });
    storeToken(token.secret);
    void showSecret(token, "You are signed in with it. Next, make tokens for what sends to this server.").then(() =>
      go(location.href),
    );
  },
};

/** @param {AbortSignal} signal */
const tokens = (signal) =>
  pagedList(signal, {
    name: "tokens",
    title: "Tokens",
    about: "A token lets a program or a person in, with some scopes in some projects.",
    load: (query) => get("tokens", query, signal),
    columns: COLUMNS,
    empty: access.token_required
      ? "There is no token to list. The one that the server may have been started with is not stored."
      : "This server has no token, so it answers anyone on its own machine.",
    add: access.token_required ? NEW_TOKEN : FIRST_TOKEN,
    remove: revocation("tokens"),
  }).element;

/** @param {AbortSignal} signal */
export const personalTokens = (signal) =>
  pagedList(signal, {
    name: "personal",
    title: "Your personal tokens",
    about: "The command line uses these in your name. They may do only what you may.",
    load: ({ limit, cursor }) => get("personal-tokens", { limit, cursor }, signal),
    columns: /** @type {ColumnsOf<"personal-tokens">} */ ([prose("Name", (row) => row.name), ...COLUMNS.slice(1)]),
    empty: ["You have none. The command ", h("code", {}, "tracedock login"), " makes one."],
    remove: revocation("personal-tokens"),
  }).element;

/** @param {AbortSignal} signal */
export const tokensTab = (signal) => [isAdmin() && tokens(signal), access.kind === "person" && personalTokens(signal)];
