// One call of the node's JSON routes.

/** @import { Answers } from "../api.js" */
/** @import { Parameters } from "./place.js" */
import { encode } from "./place.js";

/** A little above the node's own deadline. */
const PATIENCE_MS = 30_000;
/** The session's route waits for nothing, so its silence means that the node is frozen or cut off. */
const SESSION_PATIENCE_MS = 5000;

/** No other site can make a browser send it. */
const MARK = { "x-skidway-console": "1" };

export class Failure extends Error {
  /**
   * @param {number} status 0 if the node has not answered at all.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether what was learned before may still be true, and be shown. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Parameters} parameters
 * @param {AbortSignal} cancelled
 * @returns {Promise<Answers[Route]>}
 */
export async function request(route, parameters, cancelled) {
  const late = AbortSignal.timeout(route === "session" ? SESSION_PATIENCE_MS : PATIENCE_MS);
  // Unlike the document's own address, this one has no user and password in it, which `fetch` would refuse.
  const url = `${location.origin}${location.pathname}api/${route}?${encode(parameters)}`;
  try {
    const response = await fetch(url, { headers: MARK, signal: AbortSignal.any([cancelled, late]) });
    if (response.ok) return await response.json();
    const isOwn = response.headers.get("content-type")?.startsWith("text/plain");
    // Anything else is the page of a proxy that has not reached the node.
    if (isOwn) throw new Failure(response.status, (await response.text()).trim());
  } catch (error) {
    if (error instanceof Failure) throw error;
  }
  throw new Failure(0, "the node does not answer");
}
