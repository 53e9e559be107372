// Asks for a token.

import { access, loadAccess, shareSecret, storeToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { go } from "../lib/url.js";

export function signInPage() {
  document.title = "Sign in · Tracedock";
  const naming = { placeholder: "Token", "aria-label": "Token" };
  const input = h("input", { type: "password", required: true, autofocus: true, ...naming });
  const problem = h("p", { class: "bad", role: "alert" }, shareSecret() && "This link has expired or was withdrawn.");

  async function signIn() {
    history.replaceState(null, "", location.pathname + location.search);
    storeToken(input.value.trim());
    await loadAccess();
    if (access.scopes.includes("read")) return go(location.href);
    storeToken(null);
    throw new Error(access.name ? "this token lacks the scope read" : "the server does not know this token");
  }

  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn().catch((error) => (problem.textContent = describe(error)));
  };
  return h(
    "form",
    { class: "card", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", {}, "This server needs a token. Your browser keeps it until you sign out."),
    h("div", { class: "row" }, input, h("button", { class: "primary" }, "Sign in")),
    problem,
    h("p", { class: "muted" }, "Whoever runs the server can make one, given its database:"),
    h("pre", {}, "tracedock token create --database URL --name NAME --scope read"),
  );
}
