// Quantities and times in words. Whatever is unknown becomes a dash.

/** @import { Exact } from "../api.js" */

export const DASH = "–";

const GROUPED = new Intl.NumberFormat("en");
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {[number, string][]} */
const TIME_UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

/** @param {Exact | number | bigint | null} value */
export function number(value) {
  return value === null ? DASH : GROUPED.format(typeof value === "string" ? BigInt(value) : value);
}

/**
 * @param {Exact | number | bigint} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

/** @param {number | null} bytes */
export function size(bytes) {
  if (bytes === null) return DASH;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(power === 0 || value >= 100 ? 0 : 1))}\u00a0${SIZE_UNITS[power]}`;
}

/**
 * A duration in its two largest units.
 * @param {number | null} ms
 */
export function span(ms) {
  if (ms === null) return DASH;
  const index = TIME_UNITS.findIndex(([length]) => ms >= length);
  if (index < 0) return `${Math.max(Math.round(ms), 0)}\u00a0ms`;
  const [[length, unit], lesser] = [TIME_UNITS[index], TIME_UNITS.at(index + 1)];
  const rest = lesser ? Math.floor((ms % length) / lesser[0]) : 0;
  return `${number(Math.floor(ms / length))}\u00a0${unit}${rest ? ` ${rest}\u00a0${lesser?.[1]}` : ""}`;
}

/**
 * A time in the browser's zone, such as `2026-01-31 23:59:59.999`. One that no calendar reaches stays a number.
 * @param {Exact | number} ms Since 1970.
 */
export function preciseTime(ms) {
  const local = new Date(Number(ms) - new Date(Number(ms)).getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime()) ? String(ms) : local.toISOString().replace("T", " ").replace("Z", "");
}

/** @param {number} ms Since 1970. */
export function time(ms) {
  return preciseTime(ms).replace(/\.\d+$/, "");
}

/**
 * The first and the last of a range of offsets.
 * @param {Exact} start
 * @param {Exact} end The one after the last.
 */
export function offsets(start, end) {
  const last = BigInt(end) - 1n;
  if (last < BigInt(start)) return "none";
  return last === BigInt(start) ? number(start) : `${number(start)}${DASH}${number(last)}`;
}

/**
 * A length in CSS.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(Math.min(Math.max(part / whole || 0, 0), 1) * 100).toFixed(3)}%`;
}

/**
 * The node's messages and fixed words are written to follow a colon.
 * @param {string} text
 */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
