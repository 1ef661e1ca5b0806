// Headings, cards, figures and labels.

/** @import { Child, Children } from "../core/dom.js" */
import { h } from "../core/dom.js";

/** @typedef {"good" | "warning" | "bad" | "neutral"} Tone */

/**
 * @param {Child} title
 * @param {{above?: Child, beside?: Child, tools?: Child}} more
 */
export function heading(title, { above, beside, tools } = {}) {
  return h(
    "div.heading",
    h("div", above && h("p.above", above), h("div.title", h("h1", title), beside)),
    tools && h("div.tools", tools),
  );
}

/**
 * @param {string} title
 * @param {{note?: Child, tools?: Child}} more
 * @param {Children} content
 */
export function card(title, { note, tools }, ...content) {
  const head = h("div.card-head", h("div", h("h2", title), note && h("p.note", note)), tools && h("div.tools", tools));
  return h("section.card", { key: title, "aria-label": title }, head, content);
}

/** @param {{label: string, value: Child, note?: Child, tone?: Tone | false}[]} items */
export function figures(items) {
  const figure = (/** @type {(typeof items)[number]} */ { label, value, note, tone }) => {
    return h("div", { key: label, class: tone }, h("dt", label), h("dd.value", value), h("dd.note", note));
  };
  return h("dl.figures", items.map(figure));
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function status(tone, text) {
  return h("span.status", { class: tone }, text);
}

/** @param {Child} text */
export function tag(text) {
  return h("span.tag", text);
}

/** @param {[string, string][]} items The classes of a swatch, and what it means. */
export function legend(items) {
  return h(
    "ul.legend",
    items.map(([classes, text]) => h("li", h("span.swatch", { class: classes }), text)),
  );
}
