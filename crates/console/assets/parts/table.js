// Tables.

/** @import { Child, View } from "../core/dom.js" */
import { h } from "../core/dom.js";

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, classes?: string]} Column
 */

/**
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} identify
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => Child} beneath What, if anything, a row has opened below itself.
 */
export function table(label, rows, identify, columns, beneath = () => null) {
  const titles = columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, title));
  const body = rows.map((row) => {
    const [key, opened] = [identify(row), beneath(row)];
    const cells = columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
    return [h("tr", { key }, cells), opened && h("tr.beneath", { key }, h("td", { colspan: columns.length }, opened))];
  });
  return scrolling(`${label}: table`, h("table", h("thead", h("tr", titles)), h("tbody", body)));
}

/**
 * In a narrow window it scrolls sideways, also by keyboard.
 * @param {string} label
 * @param {View} content
 */
function scrolling(label, content) {
  return h("div.scrolling", { role: "group", "aria-label": label, tabindex: 0 }, content);
}
