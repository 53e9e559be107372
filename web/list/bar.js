// The bar that acts on the ticked sessions, and says which of them it failed on.

import { confirmed } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { describe } from "../lib/tasks.js";
import { go, href } from "../lib/url.js";
import { button, link, muted, spacer } from "../lib/widgets.js";
import { editForm } from "../session/edit.js";
import { confirmDeletion, deleteSession, fullName, mayEdit, updateSession } from "./changes.js";
import { addOutcome } from "./tray.js";

/** @typedef {{session: Session, error: unknown}} Failure */

const REQUESTS_AT_ONCE = 4;
/** The timeline's URL names each session, and proxies refuse a much longer one. */
const MAX_ON_TIMELINE = 100;

/**
 * Does something to each session, whatever becomes of the others.
 * @param {Session[]} sessions @param {(session: Session) => Promise<unknown>} act @param {(done: number) => void} onProgress
 */
async function forEach(sessions, act, onProgress) {
  /** @type {Failure[]} */
  const failures = [];
  const waiting = sessions.values();
  let done = 0;
  async function work() {
    for (const session of waiting) {
      await act(session).catch((error) => failures.push({ session, error }));
      onProgress(++done);
    }
  }
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  return failures;
}

/** @param {string} verb In the past tense. @param {number} count @param {Failure[]} failures */
function outcomeText(verb, count, failures) {
  const lines = failures.map(({ session, error }) =>
    h("li", {}, link(href(`sessions/${session.id}`), fullName(session)), `: ${describe(error)}`),
  );
  const hasFailed = failures.length > 0;
  const some = hasFailed ? `${format.number(count - failures.length)} of ` : "";
  return h("div", {}, `${verb} ${some}${format.plural(count, "session")}.`, hasFailed && h("ul", {}, lines));
}

/** @param {import("./ticks.js").Ticks} ticks @param {() => Promise<void>} reload */
export function tickedBar(ticks, reload) {
  const outcome = h("div");
  const count = h("strong");
  const unlisted = muted();

  /** The user may have left the list by now, and must still learn of a failure. @param {Child} text @param {boolean} hasFailed */
  function report(text, hasFailed) {
    if (ticks.signal.aborted && hasFailed) return void addOutcome("alert", "error", text);
    const look = hasFailed ? { class: "notice error", role: "alert" } : { class: "notice complete", role: "status" };
    const dismiss = button("Dismiss", "", () => fill(outcome));
    fill(outcome, h("div", look, text, dismiss));
  }

  /** @param {Session[]} sessions */
  function unlistedRemark(sessions) {
    const count = ticks.countUnlisted(sessions);
    return count > 0 && `The list now hides ${format.number(count)} of the ticked sessions.`;
  }

  /** A change that loses something is asked about if it reaches sessions that are out of sight. @param {string} verb */
  async function agreesTo(verb) {
    const { sessions } = ticks;
    const remark = unlistedRemark(sessions);
    return !remark || confirmed(`${verb} ${format.plural(sessions.length, "session")}?`, remark, verb);
  }

  /**
   * Gives the sessions on which it succeeded.
   * @param {string} verb @param {Session[]} sessions @param {(session: Session) => Promise<unknown>} act
   */
  async function apply(verb, sessions, act) {
    const progress = h("progress", { max: sessions.length, value: 0, "aria-label": "Done so far" });
    fill(outcome, h("div", { class: "notice" }, h("span", {}, "Working…"), progress));
    /** @param {Session} session */
    async function actIfAllowed(session) {
      if (!mayEdit(session)) throw new Error(`you may not edit sessions of the project ${session.project}`);
      await act(session);
    }
    const failures = await forEach(sessions, actIfAllowed, (done) => (progress.value = done));
    await reload();
    draw();
    report(outcomeText(verb, sessions.length, failures), failures.length > 0);
    const failed = new Set(failures.map(({ session }) => session));
    return sessions.filter((session) => !failed.has(session));
  }

  /** @param {string} verb @param {import("./changes.js").Update} update */
  const updateAll = (verb, update) =>
    apply(verb, ticks.sessions, async (session) => ticks.update([await updateSession(session, update)]));

  async function remove() {
    const { sessions } = ticks;
    const doomed = sessions.filter((session) => !session.pinned && mayEdit(session));
    const spared = sessions.length - doomed.length;
    const isConfirmed = await confirmDeletion(
      doomed,
      unlistedRemark(doomed),
      spared > 0 && `${format.plural(spared, "session")} will stay, being pinned or not yours to delete.`,
    );
    if (!isConfirmed) return;
    const deleted = await apply("Deleted", sessions, deleteSession);
    ticks.set(deleted, false);
  }

  /** @param {() => void} close */
  const form = (close) =>
    editForm(ticks.sessions, async (update) => {
      close();
      if (await agreesTo("Change")) await updateAll("Changed", update);
    });

  const ids = () => ticks.sessions.map(({ id }) => id);
  const compare = button("Compare", "Tick two sessions. The older is the base.", () =>
    go(href("compare", { base: ids()[0], head: ids()[1] })),
  );
  const timeline = button("Timeline", `Up to ${MAX_ON_TIMELINE} sessions on one clock`, () =>
    go(href("timeline", { session: ids() })),
  );
  const pin = button("Pin", "Retention never deletes a pinned session", () => updateAll("Pinned", { pinned: true }));
  const unpin = button("Unpin", "", async () => (await agreesTo("Unpin")) && updateAll("Unpinned", { pinned: false }));
  const deletion = button("Delete…", "A pinned session is not deleted", remove);
  const edit = menu("Edit", form, (error) => fill(outcome, describe(error)));
  const editing = h("div", { class: "actions" }, edit, pin, unpin, deletion);
  const untick = button("Untick all", "", () => ticks.set(ticks.sessions, false));
  const controls = h("div", { class: "toolbar" }, count, unlisted, compare, timeline, editing, spacer(), untick);

  function draw() {
    const { sessions } = ticks;
    const unlistedCount = ticks.countUnlisted(sessions);
    const editable = sessions.filter(mayEdit);
    controls.hidden = sessions.length === 0;
    fill(count, `${format.number(sessions.length)} ticked`);
    fill(unlisted, unlistedCount > 0 && `${format.number(unlistedCount)} not in this list`);
    compare.disabled = sessions.length !== 2;
    timeline.disabled = sessions.length > MAX_ON_TIMELINE;
    editing.hidden = editable.length === 0;
    pin.disabled = deletion.disabled = editable.every(({ pinned }) => pinned);
    unpin.disabled = !editable.some(({ pinned }) => pinned);
  }

  draw();
  return { element: h("div", { class: "ticked", role: "region", "aria-label": "Ticked" }, outcome, controls), draw };
}
