// Asks for a token.

import { access, keepToken, learnAccess, shareSecret } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { go } from "../lib/url.js";

export function signInPage() {
  document.title = "Sign in · Tracedock";
  const input = h("input", { type: "password", required: true, autofocus: true, "aria-label": "Token" });
  const problem = h("p", { class: "bad", role: "alert" }, shareSecret() && "This link has expired or was withdrawn.");

  async function signIn() {
    history.replaceState(null, "", location.pathname + location.search);
    keepToken(input.value.trim());
    await learnAccess();
    if (access.scopes.includes("read")) return go(location.href);
    keepToken(null);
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
    h("p", {}, "This server needs a token. Whoever runs it can make one:"),
    h("pre", {}, "tracedock token create --name NAME --scope read"),
    h("div", { class: "row" }, input, h("button", { class: "primary" }, "Sign in")),
    problem,
  );
}
