// The frame around every page, and the choice of page from the URL.

import { access, loadAccess, signOut } from "./lib/api.js";
import { tooltip } from "./lib/canvas.js";
import { fill, h, onKeys } from "./lib/dom.js";
import { failure } from "./lib/tasks.js";
import { ROOT, go, href } from "./lib/url.js";
import { button, muted, spacer, tabs } from "./lib/widgets.js";
import { checkPage } from "./pages/check.js";
import { comparePage } from "./pages/compare.js";
import { loginPage } from "./pages/login.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { settingsPage } from "./pages/settings.js";
import { noRolePage, signInPage } from "./pages/sign-in.js";
import { sqlPage } from "./pages/sql.js";
import { timelinePage } from "./pages/timeline.js";
import { trendPage } from "./pages/trend.js";

const PAGES = [
  { name: "", title: "Sessions", open: sessionsPage },
  { name: "compare", title: "Compare", open: comparePage },
  { name: "trend", title: "Trend", open: trendPage },
  { name: "check", title: "Check", open: checkPage },
  { name: "timeline", title: "Timeline", open: timelinePage },
  { name: "sql", title: "SQL", open: sqlPage },
  { name: "settings", title: "Settings", open: settingsPage },
];
const SESSION_PATH = /^sessions\/([^/]+)$/;

const header = h("header");
const main = h("main");
let visit = new AbortController();

/** @param {{pathname: string}} url */
const pathOf = ({ pathname }) => pathname.slice(ROOT.pathname.length);

function leave() {
  signOut().then(
    () => go(href("")),
    (error) => fill(main, failure(error, leave)),
  );
}

function drawHeader() {
  const entries = PAGES.map((page) => ({ ...page, url: () => href(page.name) }));
  fill(
    header,
    h("a", { class: "brand", href: href("") }, h("img", { src: href("assets/icon.svg"), alt: "" }), "Tracedock"),
    access.scopes.includes("read") && tabs("Pages", entries, pathOf(location)),
    spacer(),
    access.session ? muted("Shared with you") : access.name && [muted(access.name), button("Sign out", "", leave)],
  );
}

/** @param {AbortSignal} signal @returns {Promise<Child>} */
async function openPage(signal) {
  await loadAccess();
  signal.throwIfAborted();
  drawHeader();
  if (pathOf(location) === "login") return loginPage(signal);
  const id = SESSION_PATH.exec(pathOf(location))?.[1];
  if (id && (access.scopes.includes("read") || access.session === id)) return sessionPage(signal, id);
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

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element && event.target.closest("a[href]")?.getAttribute("href");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const path = pathOf(new URL(target));
  if (!PAGES.some(({ name }) => name === path) && !SESSION_PATH.test(path)) return;
  event.preventDefault();
  go(target);
});
addEventListener("popstate", render);
// The browser would resolve the icon's relative URL again each time the page's own URL changes.
document.querySelector("link[rel=icon]")?.setAttribute("href", href("assets/icon.svg"));
document.body.append(header, main);
drawHeader();
await render();
