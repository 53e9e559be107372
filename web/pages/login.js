// Approves the personal token that `tracedock login` asks for, and lists the person's tokens.

import { access, change, sendsSecret, signInWithProvider } from "../lib/api.js";
import { copyButton } from "../lib/copy.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { describe } from "../lib/tasks.js";
import { integerParam, param, params } from "../lib/url.js";
import { button, facts } from "../lib/widgets.js";
import { personalTokens } from "../settings/tokens.js";

/** @param {number} seconds */
function lifetime(seconds) {
  const days = seconds / 86_400;
  if (days >= 1) return format.plural(days, "day");
  return seconds >= 3600 ? format.plural(seconds / 3600, "hour") : format.plural(seconds, "second");
}

/** Only the port is taken from this page's URL, so a code can reach no other machine. */
function callbackUrl() {
  if (!param("port")) return null;
  const port = integerParam("port") ?? 0;
  if (port < 1 || port > 65_535) throw new Error("this link has no valid port; run `tracedock login` again");
  const url = new URL(`http://127.0.0.1:${port}/`);
  url.searchParams.set("state", param("state"));
  return url;
}

/** @param {(error: unknown) => void} onError */
function approval(onError) {
  const callback = callbackUrl();
  /** @type {Schemas["LoginRequest"]} */
  const asked = {
    challenge: param("challenge"),
    name: param("name"),
    projects: params("project"),
    scopes: /** @type {Schemas["TokenScope"][]} */ (params("scope")),
    expires_in_seconds: integerParam("expires_in_seconds") ?? 30 * 86_400,
  };
  const choice = h("div");

  async function approve() {
    const { code } = await change("POST", "login/codes", asked);
    if (!callback) {
      fill(
        choice,
        h("p", {}, "Paste this code into your own terminal, and nowhere else:"),
        h("pre", {}, code),
        h("p", {}, copyButton(code)),
      );
      return;
    }
    callback.searchParams.set("code", code);
    location.replace(callback);
  }

  const decline = () => (callback ? location.replace(callback) : fill(choice, h("p", {}, "No token was made.")));
  const onclick = () => approve().catch(onError);
  fill(
    choice,
    h("p", {}, "Approve this only if you have just run tracedock login yourself."),
    h("div", { class: "row" }, h("button", { class: "primary", onclick }, "Approve"), button("Decline", "", decline)),
  );
  /** @param {string[] | undefined} chosen @param {string[]} own */
  const listed = (chosen, own) => (chosen?.length ? chosen.join(", ") : `All of yours: ${own.join(", ") || "none"}`);
  const ownProjects = access.projects.map(({ name }) => name);
  const usualScopes = [...new Set(access.projects.flatMap(({ scopes }) => scopes))].filter((it) => it !== "admin");
  return [
    h("h1", {}, "Log in from the command line"),
    facts([
      ["As", access.name],
      ["Token's name", asked.name],
      ["Projects", listed(asked.projects, ownProjects)],
      ["Scopes", listed(asked.scopes, usualScopes)],
      ["Lasts", lifetime(asked.expires_in_seconds ?? 0)],
    ]),
    choice,
  ];
}

/** A token that the browser keeps cannot approve a login. */
function signInFirst() {
  const offer = h("button", { class: "primary", autofocus: true, onclick: signInWithProvider }, "Sign in");
  return h(
    "div",
    { class: "card" },
    h("h1", {}, "Log in from the command line"),
    h("p", {}, access.sign_in_offered ? offer : "This server has no sign-in, and so no personal tokens."),
  );
}

/** @param {AbortSignal} signal */
export function loginPage(signal) {
  document.title = "Command line · Tracedock";
  if (access.kind !== "person" || sendsSecret()) return signInFirst();
  const problem = h("p", { class: "bad", role: "alert" });
  /** @param {unknown} error */
  const onError = (error) => void (problem.textContent = describe(error));
  const question = param("challenge") ? approval(onError) : null;
  return h("div", { class: "card" }, question, problem, personalTokens(signal));
}
