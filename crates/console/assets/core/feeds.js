// Keeps asking for what is on the screen, and for nothing else.
//
// A page names its feeds each time it is drawn, and a feed that goes unnamed is stopped. A feed has one request under
// way at most, rests at least as long as the last one took, and rests while the tab is hidden.

/** @import { Answers } from "../api.js" */
/** @import { Parameters } from "./place.js" */
import { encode } from "./place.js";
import { redraw } from "./redraw.js";
import { Failure, request } from "./request.js";

const RETRY_MS = 2000;

/**
 * @template T
 * @typedef {(signal: AbortSignal, previous: T | undefined) => Promise<T>} Load
 */

/** @template T */
export class Feed {
  /** @type {T | undefined} */
  data;
  /** @type {Failure | undefined} */
  error;
  /** `data` answers an earlier question. It stays until the new answer comes, so that the page does not collapse. */
  isOutdated = false;
  /** When the last answer came. */
  time = 0;
  question = "";
  everyMs = Infinity;
  /** @type {AbortController | undefined} */
  #running;
  #timer = 0;

  /** @param {Load<T>} load */
  constructor(load) {
    this.load = load;
  }

  get isBusy() {
    return this.#running !== undefined;
  }

  async refresh() {
    clearTimeout(this.#timer);
    if (this.#running || document.hidden) return;
    const [running, start] = [new AbortController(), performance.now()];
    this.#running = running;
    const outcome = await this.load(running.signal, this.isOutdated ? undefined : this.data).then(
      (data) => ({ data, error: undefined }),
      (/** @type {unknown} */ error) => {
        if (!(error instanceof Failure)) throw error;
        return { data: error.isPassing && !this.isOutdated ? this.data : undefined, error };
      },
    );
    if (running.signal.aborted) return;
    [this.data, this.error, this.isOutdated, this.#running] = [outcome.data, outcome.error, false, undefined];
    if (!this.error) this.time = Date.now();
    const rest = Math.max(this.error?.isPassing ? RETRY_MS : this.everyMs, performance.now() - start);
    // Each further try with a login that has ended would make the browser ask for a password again.
    if (rest !== Infinity && this.error?.status !== 401) this.#timer = window.setTimeout(() => this.refresh(), rest);
    redraw();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#running?.abort();
    this.#running = undefined;
  }
}

/** @type {Map<string, Pick<Feed<unknown>, "isOutdated" | "error" | "everyMs" | "refresh" | "stop">>} */
const feeds = new Map();
/** @type {Set<string>} */
const named = new Set();

/**
 * @template T
 * @param {string} subject What the feed is about. Nothing of one subject is ever shown for another.
 * @param {string} question When it changes, the feed starts afresh.
 * @param {Load<T>} load
 * @param {number} everyMs
 * @returns {Feed<T>}
 */
export function watch(subject, question, load, everyMs) {
  const known = /** @type {Feed<T> | undefined} */ (feeds.get(subject));
  const feed = known ?? new Feed(load);
  const [isNew, wasEveryMs] = [!known || feed.question !== question, feed.everyMs];
  feeds.set(subject, feed);
  named.add(subject);
  Object.assign(feed, { load, question, everyMs });
  if (isNew) feed.isOutdated = true;
  if (isNew || everyMs !== wasEveryMs) feed.stop();
  if (isNew || everyMs < wasEveryMs || (everyMs > wasEveryMs && feed.isOutdated)) feed.refresh();
  return feed;
}

/**
 * A feed that repeats one request.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Parameters} parameters
 * @param {number} everyMs
 * @returns {Feed<Answers[Route]>}
 */
export function poll(route, parameters, everyMs) {
  const subject = `${route} ${parameters.name ?? ""}`;
  return watch(subject, encode(parameters), (signal) => request(route, parameters, signal), everyMs);
}

/** Ends a drawing. */
export function stopUnnamed() {
  for (const [subject, feed] of feeds) {
    if (named.has(subject)) continue;
    feed.stop();
    feeds.delete(subject);
  }
  named.clear();
}

document.addEventListener("visibilitychange", () => {
  for (const feed of feeds.values()) {
    if (feed.everyMs !== Infinity || feed.isOutdated || feed.error?.isPassing) feed.refresh();
  }
});
