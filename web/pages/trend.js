// One figure across many sessions, with the commits at which it shifted.

import { inProject, chooseSelector, listSessions, showUnresolved } from "../across/choice.js";
import { commitOf, serviceOf, sessionTable } from "../across/sessions.js";
import { changeText, groupName, hasGroups, isWhole, shiftList, trendChart, valueText } from "../across/trend-chart.js";
import { trendForm } from "../across/trend-form.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { filePath } from "../lib/path.js";
import { loader } from "../lib/tasks.js";
import { param, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";

/** @typedef {import("../across/choice.js").Choice} Choice */

const PARAMETERS = ["name", "stat", "group_by", "kind", "metric", "file", "project", "max_sessions"];
const MAX_LISTED = 200;
const MAX_SESSIONS = 10_000;
const MAX_OFFERED_NAMES = 40;

/** @param {Trend} trend @param {Choice} choice */
function summary({ items, sessions, kind, metric, file }, { rule }) {
  const more = sessions.used + sessions.skipped < MAX_SESSIONS && urlWith({ max_sessions: MAX_SESSIONS });
  const notes = [
    `${format.plural(items.length, "session")}${rule ? ` of ${rule}` : ""}${inProject()}`,
    sessions.skipped > 0 && `${format.number(sessions.skipped)} skipped`,
    items.some(commitOf) && "the axis has their commits",
    sessions.truncated && ["older ones are cut off", more && [": ", ui.link(more, "take more")]],
    kind === "function" && `metric ${metric}`,
    filePath(file),
    !items.every(isWhole) && "hollow points are not complete, and make no shift",
  ];
  const parts = notes.filter(Boolean).map((note, index) => [index > 0 && " · ", note]);
  return h("div", { class: "summary muted" }, parts);
}

/** Says where one line may hide or mix different things. @param {Trend} trend */
function warnings({ items, other_files }) {
  const services = new Set(items.map(({ labels, session_name }) => serviceOf({ labels, name: session_name })));
  const apart = ui.link(urlWith({ group_by: "service_name" }), "Draw a line for each");
  const files = other_files.map((file) => [" ", ui.link(urlWith({ file }), filePath(file))]);
  return [
    services.size > 1 && !param("group_by") && h("div", {}, `These sessions are of ${services.size} services. `, apart),
    files.length > 0 && h("div", {}, "A function of this name is also in", files),
  ];
}

/** @param {Trend} trend */
function usedSessions(trend) {
  const shifts = new Map(trend.shifts.map((shift) => [shift.session, changeText(shift)]));
  const rows = trend.items.map((point) => ({
    ...point,
    ...{ id: point.session, name: point.session_name, created_at: point.time },
  }));
  /** @type {import("../lib/table.js").Column<(typeof rows)[number]>[]} */
  const columns = [{ title: trend.stat ?? "", value: (row) => valueText(row, trend.unit ?? "") }];
  if (shifts.size > 0) columns.push({ title: "Shift", value: (row) => shifts.get(row.id) ?? null });
  if (hasGroups(trend) && param("group_by") !== "commit") {
    columns.push({ title: param("group_by") || "Project", kind: "text", value: (row) => groupName(row.group) });
  }
  return ui.section("Sessions used", sessionTable(rows.reverse(), columns));
}

/** @param {Trend} trend @param {Session[]} matching The newest of those that the selector matches. */
function skippedSessions({ items, sessions, name }, matching) {
  if (sessions.skipped === 0) return null;
  const used = new Set(items.map(({ session }) => session));
  const skipped = matching.slice(0, sessions.used + sessions.skipped).filter(({ id }) => !used.has(id));
  const count = format.plural(sessions.skipped, "matching session");
  const cut = skipped.length < sessions.skipped && ` Only those among the newest ${MAX_LISTED} are listed.`;
  const why = h("p", { class: "muted" }, `This figure of ${name} is missing from ${count}, or has another unit.`, cut);
  return ui.section("Sessions skipped", why, skipped.length > 0 && sessionTable(skipped));
}

/** @param {string} why @param {Map<string, unknown>} names */
function offerNames(why, names) {
  const fresh = { kind: null, stat: null, metric: null, file: null };
  const links = [...names.keys()].slice(0, MAX_OFFERED_NAMES).map((name) => ui.link(urlWith({ name, ...fresh }), name));
  return [ui.emptyNote(why), h("nav", { class: "names", "aria-label": "Names in the newest sessions" }, links)];
}

/** @param {Trend} trend */
function whyEmpty({ name, sessions }) {
  const narrowed = ["kind", "metric", "file"].filter(param).map((key) => `the ${key} ${param(key)}`);
  const wanted = [`“${name}”`, narrowed.join(" and ")].filter(Boolean).join(" with ");
  const count = `${sessions.truncated ? "newest " : ""}${format.plural(sessions.skipped, "matching session")}`;
  return `There is no ${wanted} in the ${count}. The newest have these names:`;
}

/** @param {ReturnType<typeof trendForm>} form @param {AbortSignal} signal */
async function results(form, signal) {
  const choice = await chooseSelector("selector", signal);
  const { items: matching } = await listSessions({ selector: choice.value, limit: MAX_LISTED }, signal);
  if (matching.length === 0) {
    const why = choice.value
      ? `No session${inProject()} matches ${choice.value}.`
      : `There is no session${inProject()} yet.`;
    return ui.emptyNote(why);
  }
  const names = form.learn(matching);
  if (!param("name")) {
    return offerNames("Name a span, function, counter, frame set or lock to see it across sessions.", await names);
  }
  const query = Object.fromEntries(PARAMETERS.map((name) => [name, param(name)]));
  const trend = await get("trend", { ...query, selector: choice.value }, signal);
  form.answered(trend);
  if (trend.items.length === 0) return offerNames(whyEmpty(trend), await names);
  const title = h("h2", {}, `${trend.stat} of ${trend.name}`);
  return [
    h("section", { class: "trend-figure" }, title, summary(trend, choice), warnings(trend), trendChart(trend)),
    shiftList(trend),
    usedSessions(trend),
    skippedSessions(trend, matching),
  ];
}

/** @param {AbortSignal} signal */
export function trendPage(signal) {
  const form = trendForm(signal);
  const { element } = loader("scroll prose", () => results(form, signal).catch(showUnresolved));
  return h("div", { class: "fill across" }, form.element, element);
}
