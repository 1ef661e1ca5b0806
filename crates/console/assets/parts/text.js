// Text that others have written.

/** @import { Children } from "../core/dom.js" */
import { h } from "../core/dom.js";

/** Characters that show as nothing, or that reorder or break their surroundings. */
const HIDDEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+)/u;
const ESCAPES = new Map([
  ["\n", "\\n"],
  ["\r", "\\r"],
  ["\t", "\\t"],
]);

/**
 * Spells out hidden characters, in a style that text cannot imitate, and keeps right-to-left scripts to themselves.
 * @param {string} text
 * @param {boolean} keepsLines Whether a line feed also starts a new line.
 */
export function visible(text, keepsLines = false) {
  const spelled = (/** @type {string} */ run) => {
    return [...run].map((it) => spell(it) + (keepsLines && it === "\n" ? it : "")).join("");
  };
  const parts = text.split(HIDDEN).map((part, index) => (index % 2 ? h("span.escape", spelled(part)) : part));
  return h("bdi", { dir: "ltr" }, parts);
}

/**
 * The same, where there can be no style.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(new RegExp(HIDDEN, "gu"), (run) => [...run].map(spell).join(""));
}

/** @param {string} character */
function spell(character) {
  return ESCAPES.get(character) ?? `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/**
 * A message of the node, which puts commands between backticks.
 * @param {string} text
 * @returns {Children}
 */
export function message(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", visible(part)) : visible(part)));
}
