// What surrounds every page: the navigation, who is logged in, and the state of the connection.

/** @import { Session } from "../api.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Feed } from "../core/feeds.js" */
import { h } from "../core/dom.js";
import { time } from "../core/format.js";
import { link } from "../core/place.js";
import { isDark, switchTheme } from "../core/theme.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { status } from "./layout.js";
import { message, visible } from "./text.js";

const SECTIONS = [
  ["overview", "Overview"],
  ["topics", "Topics"],
  ["groups", "Groups"],
  ["audit", "Audit log"],
];
const MOST_OFFERS = 8;

/**
 * @param {Feed<Session>} feed
 * @param {string} section
 * @param {Child} page
 */
export function shell(feed, section, page) {
  const session = feed.data;
  const isLost = session !== undefined && feed.error !== undefined;
  const tab = (/** @type {string[]} */ [name, title]) => {
    return h("a", { key: name, href: link(name), "aria-current": name === section && "page" }, title);
  };
  const sections = SECTIONS.filter(([name]) => name !== "overview" || session?.sees_cluster);
  const bar = h(
    "div.bar",
    h("span.brand", h("img", { src: "assets/icon.svg", alt: "" }), "Skidway"),
    session && session.broker !== null && h("nav", { "aria-label": "Sections" }, sections.map(tab)),
    h(
      "div.who",
      session && status(isLost ? "bad" : "good", `${isLost ? "Lost" : "Live from"} ${nodeName(session)}`),
      session?.user && h("span.user", visible(session.user)),
      button(icon("theme"), switchTheme, isDark() ? "Use the light theme" : "Use the dark theme"),
    ),
  );
  const skip = h("button.skip", { type: "button", onclick: focusPage }, "Skip to the content");
  return [
    h("header", skip, bar, h("div", { role: "alert" }, isLost && banner(feed, session))),
    h("main", { tabindex: -1, class: isLost && "lost" }, page),
  ];
}

export function focusPage() {
  document.querySelector("main")?.focus({ preventScroll: true });
}

/** @param {Session} session */
function nodeName(session) {
  return session.broker === null ? "a controller" : `broker ${session.broker}`;
}

/**
 * @param {Feed<Session>} feed
 * @param {Session} session
 */
function banner(feed, session) {
  const cause = feed.error?.status ? [" (", message(feed.error.message), ")"] : null;
  const others = otherConsoles(session);
  return h(
    "div.banner",
    icon("bad"),
    h(
      "p",
      h("strong", `The connection to ${nodeName(session)} is lost`, cause, ". "),
      `You are looking at ${time(feed.time)}. The page carries on by itself when the node is back.`,
    ),
    others.length > 0 && h("div.tools", others),
  );
}

/**
 * Links to this same page on the other brokers, those that were last known to be up first.
 * @param {Session} session
 */
export function otherConsoles(session) {
  const others = session.consoles.filter(
    ({ broker, url }) => broker !== session.broker && /^https?:\/\//.test(url ?? ""),
  );
  others.sort((a, b) => Number(b.up) - Number(a.up));
  return others.slice(0, MOST_OFFERS).map(({ broker, url, up }) => {
    const href = `${url?.replace(/\/+$/, "")}/console/${location.hash}`;
    return h("a.button", { key: broker, href }, `Open on broker ${broker}${up ? "" : " (down)"}`);
  });
}
