// What a timeline needs from the server. One session and several differ only in how they give this.

/** @import { Lane, Range } from "./lanes.js" */

/**
 * A session on the timeline's axis. Its own routes take and give its own times and track ids.
 * @typedef {Context & Placement} Member
 */

/**
 * @typedef {object} Placement
 * @property {(ns: number) => number} toAxis
 * @property {(ns: number) => number} toOwn The first of its own times that lies at or after a time of the axis.
 * @property {() => Promise<Map<string, string>>} laneIds The id of the lane of each of its tracks.
 */

/**
 * @typedef {object} Outline
 * @property {Lane[]} lanes
 * @property {Range} extent
 * @property {Member[]} members
 * @property {boolean} isLive
 * @property {boolean} hasOpenWork
 * @property {number} roundingNs How far a member's `toAxis` may be from the time that the server gives a bar.
 */

/**
 * @typedef {object} Source
 * @property {AbortSignal} signal
 * @property {() => Promise<Outline>} outline
 * @property {(lanes: Lane[], zoom: Range & {width: number}) => Promise<unknown>} load Fills in lanes of one kind.
 * @property {(member: Member, lane: string) => boolean} mayOwn Whether a lane can hold spans of a member.
 * @property {(member: Member, event: import("./links.js").TimedEvent) => Child} [home] A link to an event in its session.
 * @property {(listener: () => unknown) => void} onChange
 */

/** The time up to which a session's open work is known to have lasted. @param {Session} session */
export function endOfRun({ first_ns, duration_ns, part }) {
  // A duration counts from the first event if that is before time 0, except in a later part of a recording.
  return (part?.number ? 0 : Math.min(0, first_ns ?? 0)) + (duration_ns ?? 0);
}
