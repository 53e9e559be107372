// The form that renames, labels, pins and deletes a session.

import { request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, href } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";

/** @param {Session} session @param {(error: unknown) => void} report */
export function editForm(session, report) {
  const route = `sessions/${session.id}`;
  const name = h("input", { value: session.name, required: true, "aria-label": "Name" });
  const hint = { placeholder: "branch=main, or branch= to remove it", pattern: "[^=]+=.*" };
  const label = h("input", { "aria-label": "Label", ...hint });
  const pinned = h("input", { type: "checkbox", checked: session.pinned });

  /** Sends only what was changed here, so that it undoes nobody else's change. */
  async function save() {
    const [, key, value] = /^([^=]+)=(.*)$/.exec(label.value) ?? [];
    const update = {
      name: name.value === name.defaultValue ? undefined : name.value,
      labels: key ? { [key.trim()]: value.trim() || null } : undefined,
      pinned: pinned.checked === session.pinned ? undefined : pinned.checked,
    };
    await request(
      route,
      {},
      { method: "PATCH", body: new Blob([JSON.stringify(update)], { type: "application/json" }) },
    );
    go(location.href);
  }

  async function remove() {
    if (!confirm(`Delete ${session.name} for good?`)) return;
    await request(route, {}, { method: "DELETE" });
    go(href(""));
  }

  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    save().catch(report);
  };
  return h(
    "form",
    { onsubmit },
    muted("Name"),
    name,
    muted("Set a label"),
    label,
    h("label", {}, pinned, "Pinned, which keeps it from being deleted"),
    h("button", {}, "Save"),
    !session.pinned && button("Delete…", "", () => void remove().catch(report)),
  );
}
