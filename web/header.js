// The bar above every page: the pages, the project and who is signed in.

import { access, projectsWith } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { go, href, param, urlWith } from "./lib/url.js";
import { button, muted, spacer, tabs } from "./lib/widgets.js";

export const header = h("header");

/** What was ticked in one project must not be deleted from another, and a place in its list means nothing there. */
const WITHOUT_LIST_STATE = { tick: null, cursor: null, rows: null, at: null };

/** @param {boolean} staysOnPage A page about certain sessions means nothing in another project, so it gives way to the list. */
function projectSwitcher(staysOnPage) {
  const chosen = param("project");
  // A link may name a project that is not the visitor's, and the switcher is then the way out of it.
  const names = [...new Set([...projectsWith("read"), chosen])].filter(Boolean);
  if (names.length < 2) return null;
  const onchange = () =>
    go(staysOnPage ? urlWith({ project: select.value, ...WITHOUT_LIST_STATE }) : href("", { project: select.value }));
  const select = h(
    "select",
    { "aria-label": "Project", title: "Project", "data-key": "project", onchange },
    ["", ...names].map((value) => h("option", { value, selected: value === chosen }, value || "All projects")),
  );
  return select;
}

/** @param {() => void} signOut */
function visitor(signOut) {
  const shared = access.session && muted("Shared with you");
  if (!access.name) return shared && [shared, button("Sign in", "", () => go(href("")))];
  return [h("span", { class: "muted visitor", title: access.name }, access.name), button("Sign out", "", signOut)];
}

/**
 * @param {{name: string, title: string}[]} pages Those that have a tab.
 * @param {string} current @param {() => void} signOut
 */
export function drawHeader(pages, current, signOut) {
  const entries = pages.map(({ name, title }) => ({ name, title, url: () => href(name) }));
  const canRead = access.scopes.includes("read");
  fill(
    header,
    h("a", { class: "brand", href: href("") }, h("img", { src: href("assets/icon.svg"), alt: "" }), "Tracedock"),
    canRead && tabs("Pages", entries, current),
    spacer(),
    canRead && projectSwitcher(pages.some(({ name }) => name === current)),
    visitor(signOut),
  );
}
