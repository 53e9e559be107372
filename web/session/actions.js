// The menus of a session: edit it, share it, follow it to other pages, and take it elsewhere.

import { access } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu } from "../lib/menu.js";
import { go, href } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";
import { confirmDeletion, deleteSession, mayEdit, updateSession } from "../list/changes.js";
import { downloadEntries, openInPerfetto, suitsPerfetto } from "./download.js";
import { editForm } from "./edit.js";
import { readsAround, relatedEntries } from "./relatives.js";
import { sharePanel } from "./share.js";

/** @param {Context} context @param {(error: unknown) => void} report */
function editMenu({ session, signal }, report) {
  /** @param {import("../list/changes.js").Update} update */
  async function save(update) {
    await updateSession(session, update);
    if (!signal.aborted) go(location.href);
  }
  async function remove() {
    if (!(await confirmDeletion([session]))) return;
    await deleteSession(session);
    if (!signal.aborted) go(href(""));
  }
  return [
    editForm([session], save),
    session.pinned ? muted("Unpin it to delete it.") : button("Delete…", "", () => void remove().catch(report)),
  ];
}

/** @param {Context} context @param {(error: unknown) => void} report */
export function actions(context, report) {
  const { session } = context;
  const perfetto = () => void openInPerfetto(context.session).catch(report);
  const inPerfetto = button("Open in Perfetto", "Hand the range in view to ui.perfetto.dev", perfetto);
  // A live session may get its first events later.
  const offerPerfetto = () => (inPerfetto.hidden = !suitsPerfetto(context.session));
  offerPerfetto();
  context.onChange(offerPerfetto);
  return h(
    "div",
    { class: "actions" },
    mayEdit(session) && menu("Edit", () => editMenu(context, report), report),
    access.token_required && readsAround(session) && menu("Share", () => sharePanel(context), report),
    readsAround(session) && menu("Go to", () => relatedEntries(context), report),
    inPerfetto,
    menu("Download", (close) => downloadEntries(context.session, close, report), report),
  );
}
