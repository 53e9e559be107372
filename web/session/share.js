// Links that open one session without a token: making, listing, copying and withdrawing them.

import { change, get, projectsWith } from "../lib/api.js";
import { copyField } from "../lib/copy.js";
import { fill, h } from "../lib/dom.js";
import { hasStatus } from "../lib/errors.js";
import { checkField, form, selectField } from "../lib/form.js";
import * as format from "../lib/format.js";
import { describe, loader } from "../lib/tasks.js";
import { href } from "../lib/url.js";
import { button } from "../lib/widgets.js";

/** @typedef {Sent<Schemas["Share"]>} Share */

const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;
const USUAL_SECONDS = 7 * DAY_SECONDS;
const DOWNLOAD_SECONDS = 60;
const MAX_LINKS = 1000;
/** @type {[string, string][]} */
const LIFETIMES = [
  [String(HOUR_SECONDS), "1 hour"],
  [String(DAY_SECONDS), "1 day"],
  [String(USUAL_SECONDS), "7 days"],
  [String(30 * DAY_SECONDS), "30 days"],
  [String(90 * DAY_SECONDS), "90 days"],
];

/**
 * The URL of each link that was made since the page loaded, by its id. The server keeps only a hash of a secret, and
 * the browser's storage would keep one past a sign-out.
 * @type {Map<string, string>}
 */
const madeHere = new Map();

/**
 * @param {Session} session @param {number} seconds
 * @param {boolean} includePrivate Whether the link also reads the command, the output and the original.
 * @returns {Promise<Schemas["CreatedShare"]>}
 */
function share({ id }, seconds, includePrivate) {
  /** @type {Schemas["NewShare"]} */
  const link = { expires_in_seconds: seconds, include_private: includePrivate };
  return change("POST", `sessions/${id}/shares`, link);
}

/** A secret that lasts just long enough to begin a download. @param {Session} session */
export const downloadSecret = async (session) => (await share(session, DOWNLOAD_SECONDS, true)).secret;

/** The server does not record what a link is for, but no person makes one so short. @param {Share} link */
export function isForDownload({ created_at, expires_at }) {
  return (
    created_at !== null && Math.round((Date.parse(expires_at) - Date.parse(created_at)) / 1000) <= DOWNLOAD_SECONDS
  );
}

/** @param {Child[]} children */
const note = (...children) => h("small", { class: "muted" }, children);

/** @param {Share} link @param {() => void} withdraw */
function linkItem({ id, expires_at, created_at, made_by, include_private, works }, withdraw) {
  const url = madeHere.get(id);
  const origin = ["Made", made_by && `by ${made_by}`, created_at && format.ago(created_at)].filter(Boolean).join(" ");
  const about = [
    h("div", {}, `Until ${format.date(expires_at)}`),
    note(origin, include_private && ", with the command, the output and the original"),
    !works && h("div", { class: "bad" }, "It does not work while its maker may not read this session."),
  ];
  return h(
    "li",
    {},
    h("div", { class: "row" }, h("div", {}, about), button("Withdraw", "End this link now", withdraw)),
    url && copyField("Link", url),
  );
}

/** @param {Page<Share>} page @param {boolean} seesAll @param {(link: Share) => void} withdraw */
function linkList({ items, next_cursor }, seesAll, withdraw) {
  const links = items.filter((link) => !isForDownload(link));
  links.sort((a, b) => Date.parse(b.created_at ?? b.expires_at) - Date.parse(a.created_at ?? a.expires_at));
  const none = seesAll ? "Nobody has a link to this session." : "You have made no link to this session.";
  if (links.length === 0) return note(none);
  return [
    h("h3", {}, seesAll ? "All links to this session" : "Your links to this session"),
    note("The server keeps no link's secret, so you can copy only those that you made since this page loaded."),
    h(
      "ul",
      {},
      links.map((link) => linkItem(link, () => withdraw(link))),
    ),
    next_cursor && note(`These are only the ${format.number(links.length)} that last longest.`),
  ];
}

/** @param {Context} context */
export function sharePanel({ session, signal }) {
  const problem = h("p", { class: "bad", role: "alert" });
  const list = loader("share-links", async () => {
    const page = await get("shares", { session: session.id, limit: MAX_LINKS }, signal);
    return linkList(page, projectsWith("admin").includes(session.project), withdraw);
  });

  /** @param {Share} link */
  async function withdraw({ id }) {
    fill(problem);
    // A link that is not found has ended already.
    await change("DELETE", `shares/${id}`).catch((error) => hasStatus(error, 404) || fill(problem, describe(error)));
    await list.reload();
  }

  /** @param {FormData} data */
  async function make(data) {
    const view = location.search;
    const { id, path } = await share(session, Number(data.get("seconds")), data.has("private"));
    const url = new URL(href(path));
    url.search = view;
    url.searchParams.delete("project");
    madeHere.set(id, url.href);
    await list.reload();
    list.element.querySelector("input")?.focus();
  }

  const fields = [
    note("Anyone who has a link can read this session with no token. It opens on the present view."),
    selectField("Lasts", "seconds", LIFETIMES, String(USUAL_SECONDS)),
    checkField("Include the command, the output and the original file", "private"),
  ];
  return [form(fields, "Make a link", make), list.element, problem];
}
