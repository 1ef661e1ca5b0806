// Why and when a segment goes, in words.

/** @import { Fate, Lane, Policy, Segment } from "../../api.js" */
import { capitalized, size, span, time } from "../../core/format.js";

export const PLACES = {
  local: "On the brokers' disks",
  both: "On the disks and in the object store",
  remote: "In the object store",
};

/** @type {Record<NonNullable<Fate["rule"]>, (policy: Policy) => string>} */
const RULES = {
  time: (policy) => `Its newest timestamp passes \`retention.ms\` (${span(policy.retention_ms)}).`,
  size: (policy) => `The partition holds its \`retention.bytes\` (${size(policy.retention_bytes)}) without it.`,
  ceiling: (policy) => `Its records pass \`retention.max.ms\` (${span(policy.max_ms)}).`,
  compaction: () => "Compaction removes its records.",
  local_time: (policy) => `Its newest timestamp passes \`local.retention.ms\` (${span(policy.local_retention_ms)}).`,
  local_size: (policy) =>
    `The disks hold \`local.retention.bytes\` (${size(policy.local_retention_bytes)}) without it.`,
  tiering_off: () => "Tiering is off, and `remote.log.delete.on.disable` is set.",
};

/** @type {Record<NonNullable<Fate["rule"]>, string>} */
export const BRIEF_RULES = {
  time: "by age",
  size: "by size",
  ceiling: "by ceiling",
  compaction: "compacted",
  local_time: "by age",
  local_size: "by size",
  tiering_off: "untiered",
};

/** What holds a segment up: for how long, if that is no matter of time, and why. */
const BLOCKS = {
  hold: ["once the hold is released", "The legal hold keeps it."],
  minimum: ["not by age", "`retention.min.ms` keeps it longer."],
  earlier_segment: ["after the earlier ones", "It waits for an earlier segment, since the oldest go first."],
  uncommitted: ["once it is committed", "It waits until all of it is committed."],
  upload: ["once it is uploaded", "It waits until the object store has it."],
};

/**
 * @param {Fate} fate
 * @param {number} now
 */
export function when({ time, block }, now) {
  if (time === null) return block ? BLOCKS[block][0] : "not by age";
  return isDue({ time }, now) ? "now" : `in ${span(time - now)}`;
}

/**
 * @param {Pick<Fate, "time">} fate
 * @param {number} now
 */
export function isDue({ time }, now) {
  return time !== null && time - now < 1000;
}

/**
 * @param {Fate} fate
 * @param {number} now
 */
export function whenExactly(fate, now) {
  return capitalized(when(fate, now)) + (fate.time !== null && fate.time > now ? `, at ${time(fate.time)}` : "");
}

/**
 * @param {Fate} fate
 * @param {Policy} policy
 */
export function why({ rule, block }, policy) {
  const reasons = [rule && RULES[rule](policy), block && BLOCKS[block][1]].filter(Boolean);
  if (reasons.length > 0) return reasons.join(" ");
  if (policy.hold) return BLOCKS.hold[1];
  if (policy.retention_bytes !== null)
    return `It stays until newer records fill \`retention.bytes\` (${size(policy.retention_bytes)}).`;
  return policy.compacted ? "Compaction removes a record when a later one has its key." : "No limit applies to it.";
}

/**
 * What the picture, which goes by the time of the append, would not lead one to expect.
 * @param {Segment} segment
 * @param {Lane} lane
 */
export function caveats({ fate, count, last_time, retention_time, end_offset }, { cleaned_offset }) {
  const lead = last_time - retention_time;
  const isCleaned = cleaned_offset !== null && BigInt(end_offset) <= BigInt(cleaned_offset);
  return [
    fate.rule === "time" && lead > 5000 && `That timestamp is ${span(lead)} older than its append.`,
    count > 1 && "This is said of the last of these segments.",
    isCleaned && "It has been compacted.",
  ]
    .filter(Boolean)
    .join(" ");
}
