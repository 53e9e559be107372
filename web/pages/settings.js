// Tokens, targets and the other things that are not sessions.

import { access, projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { failure } from "../lib/tasks.js";
import { go, href, param } from "../lib/url.js";
import { chip, emptyNote, tabs } from "../lib/widgets.js";
import { auditTab, rejectionsTab } from "../settings/logs.js";
import { peopleTab } from "../settings/people.js";
import { projectsTab } from "../settings/projects.js";
import { recordingsTab } from "../settings/recordings.js";
import { isAdmin } from "../settings/rights.js";
import { sharesTab } from "../settings/shares.js";
import { scrapingTab, tracyTab } from "../settings/targets.js";
import { tokensTab } from "../settings/tokens.js";

const NEEDS_ADMIN = "Only an admin of the project can see this.";
const NEEDS_TOKENS = "This server answers anyone on its own machine, so it has no use for this until it has a token.";

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {string} title
 * @property {(signal: AbortSignal) => Child | Promise<Child>} open
 * @property {() => string | false} [whyHidden]
 */

const lacksAdmin = () => !isAdmin() && NEEDS_ADMIN;
const lacksTokens = () => !access.token_required && NEEDS_TOKENS;

/** @type {Tab[]} */
const TABS = [
  { name: "projects", title: "Projects", open: projectsTab },
  { name: "tokens", title: "Tokens", open: tokensTab, whyHidden: () => access.kind !== "person" && lacksAdmin() },
  { name: "people", title: "People", open: peopleTab, whyHidden: () => lacksTokens() || lacksAdmin() },
  { name: "shares", title: "Share links", open: sharesTab, whyHidden: lacksTokens },
  { name: "tracy", title: "Tracy", open: tracyTab },
  { name: "scraping", title: "Scraping", open: scrapingTab },
  { name: "recordings", title: "Recordings", open: recordingsTab },
  { name: "rejections", title: "Rejections", open: rejectionsTab },
  { name: "audit", title: "Audit", open: auditTab, whyHidden: lacksAdmin },
];

/** A chosen project also hides what belongs to all of them, such as an admin's token, so the page says that it does. */
function projectChip() {
  const project = param("project");
  return (
    project &&
    projectsWith("read").length > 1 &&
    chip(`Only what belongs to ${project} alone`, "Show all projects", { project: null })
  );
}

/** @param {AbortSignal} signal */
export async function settingsPage(signal) {
  const tab = TABS.find(({ name }) => name === param("tab")) ?? TABS[0];
  document.title = `${tab.title} · Settings · Tracedock`;
  const offered = TABS.filter(({ whyHidden }) => !whyHidden?.());
  const entries = offered.map(({ name, title }) => ({ name, title, url: () => href("settings", { tab: name }) }));
  const refusal = tab.whyHidden?.();
  const content = refusal
    ? emptyNote(refusal)
    : await Promise.resolve(tab.open(signal)).catch((error) => failure(error, () => go(location.href)));
  return [
    tabs("Settings", entries, tab.name),
    h("div", { class: "scroll" }, h("div", { class: "settings" }, projectChip(), content)),
  ];
}
