// What visitors see who may read nothing: the ways to sign in, or that they have no role.

import { access, loadAccess, shareSecret, signInWithProvider, storeToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { go } from "../lib/url.js";

export function noRolePage() {
  document.title = "No role · Tracedock";
  return h(
    "div",
    { class: "card" },
    h("h1", {}, "You have no role yet"),
    h("p", {}, `You are signed in as ${access.name}, but no project is open to you.`),
    h(
      "p",
      {},
      "Ask an admin to give a role to one of your groups or to your verified address, then load this page again.",
    ),
    h("p", {}, "If you have just joined a group, sign out and in again."),
    h("p", { class: "muted" }, "Whoever runs the server can make the first admin, given its database:"),
    h("pre", {}, "tracedock grant add --database URL --email ADDRESS --role admin"),
  );
}

export function signInPage() {
  document.title = "Sign in · Tracedock";
  const naming = { placeholder: "Token", "aria-label": "Token" };
  const isOffered = access.sign_in_offered;
  const input = h("input", { type: "password", required: true, autofocus: !isOffered, ...naming });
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
    isOffered &&
      h(
        "p",
        {},
        h("button", { type: "button", class: "primary", autofocus: true, onclick: signInWithProvider }, "Sign in"),
      ),
    h(
      "p",
      {},
      isOffered ? "Or use a token." : "This server needs a token.",
      " Your browser keeps it until you sign out.",
    ),
    h(
      "div",
      { class: "row" },
      input,
      isOffered ? h("button", {}, "Use token") : h("button", { class: "primary" }, "Sign in"),
    ),
    problem,
    h("p", { class: "muted" }, "Whoever runs the server can make one, given its database:"),
    h("pre", {}, "tracedock token create --database URL --name NAME --scope read"),
  );
}
