// Approves the personal token that `tracedock login` asks for, and lists the person's tokens.

import { access, get, request, sendsSecret, signInWithProvider } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { describe } from "../lib/tasks.js";
import { integerParam, param } from "../lib/url.js";
import { button, emptyNote, facts, muted, section, spacer } from "../lib/widgets.js";

/** @param {string} name */
const params = (name) => new URLSearchParams(location.search).getAll(name);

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
    const body = new Blob([JSON.stringify(asked)], { type: "application/json" });
    const { code } = await (await request("login/codes", {}, { method: "POST", body })).json();
    if (!callback) {
      fill(choice, h("p", {}, "Paste this code into your own terminal, and nowhere else:"), h("pre", {}, code));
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
export async function loginPage(signal) {
  document.title = "Command line · Tracedock";
  if (access.kind !== "person" || sendsSecret()) return signInFirst();
  const problem = h("p", { class: "bad", role: "alert" });
  /** @param {unknown} error */
  const onError = (error) => void (problem.textContent = describe(error));
  const list = h("div");

  /** @param {string} id */
  const revoke = (id) => request(`personal-tokens/${id}`, {}, { method: "DELETE" }).then(drawList, onError);

  async function drawList() {
    const { items } = await get("personal-tokens", { limit: 100 }, signal);
    const rows = items.map(({ id, name, scopes, projects, expires_at, last_used_at }) => {
      const reach = `${scopes.join(", ")} in ${projects?.join(", ") ?? "all projects"}`;
      const use = last_used_at ? `used ${format.ago(last_used_at)}` : "never used";
      const details = muted(`${reach}; until ${format.date(expires_at ?? "")}; ${use}`);
      const remove = button("Revoke", "", () => revoke(id).catch(onError));
      return h("div", { class: "row" }, h("div", {}, h("div", {}, name), details), spacer(), remove);
    });
    fill(list, rows.length > 0 ? rows : emptyNote("You have none. The command tracedock login makes one."));
  }

  await drawList();
  const question = param("challenge") ? approval(onError) : null;
  return h("div", { class: "card" }, question, problem, section("Your personal tokens", list));
}
