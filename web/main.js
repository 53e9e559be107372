// The frame around every page, and the choice of page from the URL.

import { drawHeader, header } from "./header.js";
import { access, linkInUrl, loadAccess, signOut } from "./lib/api.js";
import { tooltip } from "./lib/canvas.js";
import { fill, h, onKeys } from "./lib/dom.js";
import { hasStatus } from "./lib/errors.js";
import { failure } from "./lib/tasks.js";
import { ROOT, go, href, pathOf, sessionInUrl } from "./lib/url.js";
import { checkPage } from "./pages/check.js";
import { comparePage } from "./pages/compare.js";
import { loginPage } from "./pages/login.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { settingsPage } from "./pages/settings.js";
import { deadLinkPage, noRolePage, signInPage } from "./pages/sign-in.js";
import { sqlPage } from "./pages/sql.js";
import { timelinePage } from "./pages/timeline.js";
import { trendPage } from "./pages/trend.js";

const TABS = [
  { name: "", title: "Sessions", open: sessionsPage },
  { name: "compare", title: "Compare", open: comparePage },
  { name: "trend", title: "Trend", open: trendPage },
  { name: "sql", title: "SQL", open: sqlPage },
  { name: "settings", title: "Settings", open: settingsPage },
];
const PAGES = [
  ...TABS,
  { name: "check", title: "Check", open: checkPage },
  { name: "timeline", title: "Timeline", open: timelinePage },
];

const main = h("main");
let visit = new AbortController();

/** The page loads afresh, so that the next person finds no upload's notice and no share link's secret in it. */
function leave() {
  signOut().then(
    () => {
      history.pushState(null, "", ROOT);
      location.reload();
    },
    (error) => fill(main, failure(error, leave)),
  );
}

/** @param {AbortSignal} signal @param {string} id */
async function openSession(signal, id) {
  try {
    return await sessionPage(signal, id);
  } catch (error) {
    if (hasStatus(error, 404) && linkInUrl() && !access.session) return deadLinkPage();
    throw error;
  }
}

/** @param {AbortSignal} signal @returns {Promise<Child>} */
async function openPage(signal) {
  await loadAccess(signal);
  drawHeader(TABS, pathOf(location), leave);
  if (pathOf(location) === "login") return loginPage(signal);
  const id = sessionInUrl();
  if (id && (access.scopes.includes("read") || access.session)) return openSession(signal, id);
  if (!access.scopes.includes("read")) return access.kind === "person" ? noRolePage() : signInPage();
  const page = PAGES.find(({ name }) => name === pathOf(location)) ?? PAGES[0];
  document.title = `${page.title} · Tracedock`;
  return page.open(signal);
}

async function render() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.ariaBusy = "true";
  const content = await openPage(signal).catch((error) => failure(error, render));
  if (signal.aborted) return;
  tooltip(null);
  fill(main, content);
  main.ariaBusy = "false";
  onKeys(signal, { "/": () => /** @type {HTMLElement | null} */ (main.querySelector("[type=search]"))?.focus() });
}

/** @param {URL} url */
function isPage(url) {
  if (!url.href.startsWith(ROOT.href)) return false;
  return Boolean(sessionInUrl(url)) || PAGES.some(({ name }) => name === pathOf(url));
}

document.addEventListener("click", (event) => {
  const anchor = event.target instanceof Element && event.target.closest("a[href]:not([target], [download])");
  if (!anchor || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const url = new URL(String(anchor.getAttribute("href")), location.href);
  if (!isPage(url)) return;
  event.preventDefault();
  go(url.href);
});
addEventListener("popstate", render);
// The browser would resolve the icon's relative URL again each time the page's own URL changes.
document.querySelector("link[rel=icon]")?.setAttribute("href", href("assets/icon.svg"));
document.body.append(header, main);
drawHeader(TABS, pathOf(location), leave);
await render();
