// Grants of roles, and the people who have signed in.

import { access, change, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { parseLabels, selectField, textArea, textField, typed } from "../lib/form.js";
import { aside, assignments, past, prose, words } from "./columns.js";
import { pagedList } from "./list.js";
import { isServerAdmin, projectChoice } from "./rights.js";
import { scopeFields, scopesIn } from "./tokens.js";

/** @import { ColumnsOf } from "./columns.js" */

/** @typedef {Answer<Routes["grants"]>["items"][number]} Grant */

const roleField = () =>
  selectField("Role", "role", [
    ["viewer", "viewer: query, download and share"],
    ["editor", "editor: also send, rename, label, pin and delete"],
    ["admin", "admin: also manage tokens, roles and retention"],
  ]);

/** @type {Record<string, {title: string, fields: () => Child, terms: (data: FormData) => object}>} */
const GRANTEES = {
  email: {
    title: "An e-mail address",
    fields: () => [
      textField("Address", "email", { required: true }, "The provider must have verified it."),
      roleField(),
    ],
    terms: (data) => ({ email: typed(data, "email"), role: typed(data, "role") }),
  },
  group: {
    title: "A group",
    fields: () => [textField("Group", "group", { required: true }, "Exactly as the provider names it."), roleField()],
    terms: (data) => ({ group: typed(data, "group"), role: typed(data, "role") }),
  },
  job: {
    title: "CI jobs",
    fields: () => [
      textField("Issuer", "issuer", { required: true }, "One that the server was given as --job-issuer."),
      textField("Audience", "audience", { required: true }, "What the job asks its ID token for."),
      textArea(
        "Claims",
        "claims",
        { required: true, placeholder: "repository=acme/game" },
        "One name=value a line. One of them must fix the job's owner.",
      ),
      scopeFields("ingest", "read", "edit"),
    ],
    terms: (data) => ({
      job: {
        issuer: typed(data, "issuer"),
        audience: typed(data, "audience"),
        claims: parseLabels(typed(data, "claims")),
      },
      scopes: scopesIn(data),
    }),
  },
};

/** @type {import("./list.js").Editor} */
const NEW_GRANT = {
  title: "New grant",
  verb: "Grant",
  fields() {
    const kind = selectField(
      "For",
      "kind",
      Object.entries(GRANTEES).map(([name, { title }]) => [name, title]),
    );
    const terms = h("fieldset", { class: "loose" }, GRANTEES.email.fields());
    kind.addEventListener("change", ({ target }) =>
      fill(terms, GRANTEES[/** @type {HTMLSelectElement} */ (target).value].fields()),
    );
    return [kind, terms, isServerAdmin() ? projectChoice(["", "All projects"]) : projectChoice()];
  },
  submit: (data) =>
    change("POST", "grants", { ...GRANTEES[typed(data, "kind")].terms(data), project: typed(data, "project") || null }),
};

/** @param {Grant} grant */
function grantee(grant) {
  if ("job" in grant) return `CI jobs with ${assignments(grant.job.claims)}`;
  return "group" in grant ? `the group ${grant.group}` : grant.email;
}

/** @param {AbortSignal} signal */
const grants = (signal) =>
  pagedList(signal, {
    name: "grants",
    title: "Grants",
    about: [
      "A grant gives a role to an address or a group, or scopes to CI jobs. A person has the sum of their grants.",
      !access.sign_in_offered && " People cannot sign in until the server is started with --oidc-issuer.",
    ],
    load: (query) => get("grants", query, signal),
    columns: /** @type {ColumnsOf<"grants">} */ ([
      prose("For", (row) => [grantee(row), aside("job" in row && `from ${row.job.issuer}, for ${row.job.audience}`)]),
      words("Role", (row) => ("job" in row ? row.scopes.join(", ") : row.role)),
      words("Project", (row) => row.project ?? "all"),
      words("Created", (row) => past(row.created_at)),
    ]),
    empty: "Nobody has been given a role. Choose New grant to give one.",
    add: NEW_GRANT,
    remove: {
      verb: "Remove",
      what: (row) => `the grant for ${grantee(row)}`,
      consequence: () =>
        "It stops counting within a second, also if it is your own. Share links that depend on it stop working.",
      route: (row) => `grants/${row.id}`,
    },
  }).element;

/** @param {AbortSignal} signal */
const people = (signal) =>
  pagedList(signal, {
    name: "people",
    title: "People",
    about: "Everyone who has signed in to this server, with the groups that the provider sent at that time.",
    load: ({ limit, cursor }) => get("people", { limit, cursor }, signal),
    columns: /** @type {ColumnsOf<"people">} */ ([
      prose("Person", (row) => row.email ?? [row.username, aside("has no verified address")]),
      prose("Groups", (row) => row.groups.join(", ") || "none"),
      words("Last signed in", (row) => past(row.signed_in_at)),
    ]),
    empty: "Nobody has signed in yet.",
    remove: {
      verb: "Remove",
      what: (row) => row.email ?? row.username,
      consequence: () =>
        "Their sign-ins, share links and personal tokens end. Their grants stay, so they can sign in again if the provider lets them.",
      route: (row) => `people/${row.id}`,
    },
  }).element;

/** @param {AbortSignal} signal */
export const peopleTab = (signal) => [grants(signal), isServerAdmin() && people(signal)];
