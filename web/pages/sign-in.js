// What visitors see who may read nothing: the ways to sign in, or that they have no role.

import { access, accessOf, couldBeSecret, linkInUrl, signInWithProvider, storeToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { go, href } from "../lib/url.js";

const DEAD_LINK = "This link has expired or was withdrawn.";

/** For a visitor who is signed in, and whose own rights do not reach the link's session either. */
export function deadLinkPage() {
  document.title = "Share link · Tracedock";
  return h(
    "div",
    { class: "card" },
    h("h1", {}, DEAD_LINK),
    h("p", {}, "Its session was deleted, or is in a project that is not open to you. Ask the sender for a new link."),
    h("a", { href: href("") }, "Go to your sessions"),
  );
}

/** Throws unless the token can be used to sign in. @param {string} token */
async function checkToken(token) {
  if (!couldBeSecret(token)) {
    throw new Error(
      "the server does not know this token: a token has no spaces, and only ASCII letters, digits and signs",
    );
  }
  const { name, scopes, session } = await accessOf(token);
  if (session) throw new Error("this is the secret of a share link; open the whole link instead");
  if (!name) throw new Error("the server does not know this token; it may have expired or been revoked");
  if (!scopes.includes("read")) throw new Error("this token lacks the scope read");
}

export function noRolePage() {
  document.title = "No role · Tracedock";
  return h(
    "div",
    { class: "card" },
    h("h1", {}, "You have no role yet"),
    linkInUrl() && h("p", { class: "bad", role: "alert" }, DEAD_LINK),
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
  const problem = h("p", { class: "bad", role: "alert" }, linkInUrl() && DEAD_LINK);

  async function signIn() {
    const token = input.value.trim();
    await checkToken(token);
    storeToken(token);
    go(location.href);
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
