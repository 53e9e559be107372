// The panel beside the editor: examples, and the tables as the server describes them.

import { h } from "../lib/dom.js";
import { loader } from "../lib/tasks.js";
import { button, muted, section } from "../lib/widgets.js";
import { fetchRows } from "./answer.js";
import { EXAMPLES } from "./examples.js";
import { typeName } from "./values.js";

/** @import { Example } from "./examples.js" */

const SCHEMA_QUERY = `SELECT table_name, column_name, data_type FROM information_schema.columns
WHERE table_schema = 'public' ORDER BY table_name, ordinal_position`;

/** @param {AbortSignal} signal @param {(name: string) => void} insert */
async function tables(signal, insert) {
  const { rows } = await fetchRows(SCHEMA_QUERY, {}, signal);
  const columns = rows.map((row) => row.map(String)).map(([table, name, type]) => ({ table, name, type }));
  const inserter = (/** @type {string} */ name) => button(name, `Insert ${name} in the query`, () => insert(name));
  return [...Map.groupBy(columns, ({ table }) => table)].map(([table, fields]) => {
    const items = fields.map((field) =>
      h("li", {}, inserter(field.name), h("span", { class: "muted", title: field.type }, typeName(field))),
    );
    const summary = h("summary", {}, inserter(table), muted(`${fields.length} columns`));
    return h("details", {}, summary, h("ul", {}, items));
  });
}

/** @param {AbortSignal} signal @param {(name: string) => void} insert @param {(example: Example) => void} open */
export function reference(signal, insert, open) {
  const examples = EXAMPLES.map((example) => {
    const opener = button(example.title, example.query, () => open(example));
    return h("li", {}, opener);
  });
  return h(
    "aside",
    { class: "sql-reference" },
    section("Examples", h("ul", { "aria-label": "Examples" }, examples)),
    section("Tables", loader("schema", () => tables(signal, insert)).element),
  );
}
