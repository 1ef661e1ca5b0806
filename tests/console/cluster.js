// A real cluster: `skidway dev` on free ports, with a directory as its object store.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const PATIENCE_MS = 90_000;
/** A busy machine must not pass for a broker's death. A real one closes its connections, and is noticed at once. */
const PATIENT = ["broker.session.timeout.ms=20s", "replica.lag.time.max.ms=20s"];

/** @param {string} name A variable that tests/console.sh sets. */
export function given(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; run this through tests/console.sh`);
  return value;
}

/**
 * @param {string} what
 * @param {() => unknown} condition
 */
export async function eventually(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`);
    await sleep(100);
  }
}

/** @typedef {Awaited<ReturnType<typeof startCluster>>} Cluster */

/**
 * @param {number} brokers
 * @param {string[]} settings
 */
export async function startCluster(brokers, settings = []) {
  const [program, folder] = [given("CONSOLE_SKIDWAY"), mkdtempSync(join(given("CONSOLE_SCRATCH"), "cluster-"))];
  mkdirSync(join(folder, "store"));
  const all = [`remote.storage.url=file://${folder}/store`, "offsets.topic.num.partitions=3", ...PATIENT, ...settings];
  const flags = ["--base-port=0", `--brokers=${brokers}`, `--data-dir=${folder}/data`];
  const dev = spawn(program, ["dev", ...flags, ...all.map((setting) => `--set=${setting}`)]);
  const ended = once(dev, "exit");
  /** @type {import("node:child_process").ChildProcess[]} */
  const children = [dev];
  // The nodes end with `dev`.
  process.on("exit", () => {
    for (const child of children) child.kill("SIGKILL");
  });
  let output = "";
  for (const stream of [dev.stdout, dev.stderr]) stream.on("data", (text) => (output += text));
  const find = (/** @type {RegExp} */ pattern) => pattern.exec(output)?.[1] ?? "";
  await eventually("the cluster", () => {
    if (dev.exitCode !== null) throw new Error(`skidway dev has ended: ${output}`);
    return find(/The console is at (\S+)\n/);
  });
  /** @type {NodeJS.ProcessEnv} */
  const env = { ...process.env, SKIDWAY_BROKERS: find(/SKIDWAY_BROKERS=(\S+)/) };
  const words = (/** @type {string | string[]} */ command) => (Array.isArray(command) ? command : command.split(" "));

  return {
    /** The address that `dev` prints. */
    url: find(/The console is at (\S+)\n/),
    /** For the client commands. */
    env,
    urlOf: (/** @type {number} */ node) => find(new RegExp(`(?:broker|controller) ${node} .*?(http://\\S+)`)),
    /** Types at the prompt of `dev`. */
    type: (/** @type {string} */ line) => dev.stdin.write(`${line}\n`),

    /** @param {string | string[]} command */
    async run(command, input = "") {
      const running = promisify(execFile)(program, [...words(command), "--timeout=90s"], { env, maxBuffer: 64 << 20 });
      // A command that reads no input may be gone before it is sent.
      running.child.stdin?.on("error", () => {}).end(input);
      return (await running).stdout;
    },

    /**
     * @param {string} topic
     * @param {object[]} records
     */
    produce(topic, records) {
      return this.run(
        `produce ${topic} --input jsonl`,
        records.map((record) => `${JSON.stringify(record)}\n`).join(""),
      );
    },

    /**
     * Runs a command until the cluster stops, and gives its input.
     * @param {string | string[]} command
     */
    keepRunning(command) {
      const child = spawn(program, words(command), { env, stdio: ["pipe", "ignore", "inherit"] });
      children.push(child);
      return child.stdin.on("error", () => {});
    },

    /** Nothing is kept, so nothing is gained by stopping gracefully. */
    async stop() {
      for (const child of children) child.kill("SIGKILL");
      await ended;
      // The nodes outlive `dev` by a moment, and may still be writing.
      rmSync(folder, { recursive: true, force: true, maxRetries: 50 });
    },
  };
}
