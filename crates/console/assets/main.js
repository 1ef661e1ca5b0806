// Draws the page that the address names. A page is a function from its parameters to what it shows, and is called
// again whenever anything has changed.

/** @import { Session } from "./api.js" */
/** @import { Child } from "./core/dom.js" */
/** @import { Place } from "./core/place.js" */
import { h, patch } from "./core/dom.js";
import { poll, stopUnnamed } from "./core/feeds.js";
import { here } from "./core/place.js";
import { drawWith } from "./core/redraw.js";
import { auditPage } from "./pages/audit.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { overviewPage } from "./pages/overview/page.js";
import { recordsPage } from "./pages/records/page.js";
import { topicPage } from "./pages/topic/page.js";
import { topicsPage } from "./pages/topics.js";
import { heading } from "./parts/layout.js";
import { focusPage, otherConsoles, shell } from "./parts/shell.js";
import { failed, loading, notice } from "./parts/states.js";
import { plain } from "./parts/text.js";

/** @typedef {{section: string, title: string, show: (parameters: Place["parameters"], session: Session) => Child}} Page */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["overview", { section: "overview", title: "Overview", show: overviewPage }],
  ["topics", { section: "topics", title: "Topics", show: topicsPage }],
  ["topic", { section: "topics", title: "Topic", show: topicPage }],
  ["records", { section: "topics", title: "Records", show: recordsPage }],
  ["groups", { section: "groups", title: "Groups", show: groupsPage }],
  ["group", { section: "groups", title: "Group", show: groupPage }],
  ["audit", { section: "audit", title: "Audit log", show: auditPage }],
]);

/** @type {Page} */
const UNKNOWN = {
  section: "",
  title: "Not found",
  show: () => [heading("Not found"), h("div.card", notice("empty", "There is no such page", "choose one above"))],
};

/** @type {Page} */
const CONTROLLER = {
  section: "",
  title: "Controller",
  show(_, session) {
    const offers = otherConsoles(session);
    const text =
      offers.length > 0 ? "the console is on every broker" : "the console is on the brokers, and none has joined";
    return [
      heading("Controller"),
      h("div.card", notice("empty", "This node is only a controller", text, h("div.tools", offers))),
    ];
  },
};

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let drawnSubject = "";
let version = "";

drawWith(() => {
  const feed = poll("session", {}, 1000);
  const session = feed.data;
  if (session) {
    // The routes' answers may change with an upgrade, and the scripts with them.
    if (version && version !== session.version) location.reload();
    version = session.version;
    const { page: given, parameters } = here();
    const name = given || (session.sees_cluster ? "overview" : "topics");
    const page = session.broker === null ? CONTROLLER : (PAGES.get(name) ?? UNKNOWN);
    const subject = `${name} ${parameters.name ?? ""}`;
    patch(root, shell(feed, page.section, h("div.page", { key: subject }, page.show(parameters, session))));
    document.title = [plain(parameters.name ?? ""), page.title, "Skidway"].filter(Boolean).join(" · ");
    if (drawnSubject && drawnSubject !== subject) {
      window.scrollTo(0, 0);
      focusPage();
    }
    drawnSubject = subject;
  } else {
    patch(root, shell(feed, "", h("div.card", feed.error ? failed(feed.error) : loading())));
  }
  stopUnnamed();
});
