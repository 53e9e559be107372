// A recording's parts and a run's sessions belong together.

import { projectsWith } from "../lib/api.js";
import { href, selectorOf } from "../lib/url.js";

/**
 * @typedef {object} Family
 * @property {string} key Tells it from every other.
 * @property {"recording_id" | "run_id"} label
 * @property {string} value
 * @property {string} project
 *
 * @typedef {Family & {sessions: Session[], isCut: boolean}} Group Its sessions, newest first. If it is cut, it has more.
 */

/** @param {Session} session @param {Family["label"]} label @returns {Family | null} */
export function familyBy({ labels, project }, label) {
  const value = labels[label];
  return value ? { key: `${project}/${label}/${value}`, label, value, project } : null;
}

/** @param {Session} session */
export const familyOf = (session) => familyBy(session, "recording_id") ?? familyBy(session, "run_id");

/** A name such as `run_id=nightly` may be in use in several projects. @param {string} project */
const within = (project) => (projectsWith("read").length > 1 ? { project } : {});

/** The page that shows a family on one clock. @param {Family} family */
export const familyTimelineHref = ({ label, value, project }) =>
  href("timeline", { selector: selectorOf(label, value), ...within(project) });

/** The list of a family's sessions. @param {Family} family */
export const familyListHref = ({ label, value, project }) =>
  href("", { q: selectorOf(label, value), ...within(project) });

/** @param {Session | Group} entry @returns {entry is Group} */
export const isGroup = (entry) => "sessions" in entry;

/**
 * Puts each family in the place of its newest session. A session with no relative here stays by itself.
 * @param {Session[]} sessions @returns {(Session | Group)[]}
 */
export function grouped(sessions) {
  const families = Map.groupBy(sessions, (session) => familyOf(session)?.key ?? session.id);
  return [...families.values()].map((members) => {
    const family = members.length > 1 && familyOf(members[0]);
    return family ? { ...family, sessions: members, isCut: false } : members[0];
  });
}
