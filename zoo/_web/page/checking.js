// Checking and timing one artifact on one backend.
/** @import {Options, Placed, Progress, Tensor} from "./engine/types.js" */
/** @import {Expected} from "./preview.js" */
/** @import {Artifact, Site} from "./types.js" */
import { Engine } from "./engine/client.js";
import { BACKENDS } from "./engine/devices.js";
import { download } from "./engine/downloads.js";
import { unpack } from "./engine/tensors.js";
import { preview } from "./preview.js";

/** @typedef {{importTime: number, loadTime: number, firstRun: number, samples: number[]}} Round */
/** @typedef {{site: Site, artifact: Artifact, options: Options, hardware: string | null}} Job */
/**
 * @typedef {object} Outcome
 * @property {Job} job
 * @property {string} status
 * @property {string} message
 * @property {number} threads
 * @property {Record<number, Tensor[]>} outputs By the number of the run.
 * @property {Placed[]} nodes
 * @property {Round[]} rounds
 * @property {{preprocessing: number | null, decoding: number | null}} around
 * @property {string[]} warnings
 */

// Times within one worker share its luck, so the interval of a median comes from several fresh ones.
export const ROUNDS = 3;
const WARM_UP_SECONDS = 0.3;
const TIMED_SECONDS = 0.7;
const LEAST_CALLS = 3;
const MOST_SAMPLES = 250;

/** @type {{artifact: Artifact, content: Blob} | null} */
let lastDownload = null;

/** A worker with the model loaded. It ends when `signal` says so. @param {Job} job @param {Progress} progress @param {AbortSignal} signal */
export async function startEngine({ site, artifact, options }, progress, signal) {
  if (lastDownload?.artifact !== artifact)
    lastDownload = { artifact, content: await download(artifact.file, progress, signal) };
  signal.throwIfAborted();
  const [{ model }, { content }, engine] = [artifact, lastDownload, new Engine(progress)];
  signal.addEventListener("abort", () => engine.close());
  try {
    const loaded = await engine.ask("load", { ...options, model, content, files: site.runtimes[model.runtime].files });
    return { engine, ...loaded };
  } catch (error) {
    engine.close();
    throw error;
  }
}

/** Why nothing may be reported under this backend's name, if so. @param {Job} job @param {Placed[]} nodes */
export function totalFallback({ options: { device } }, nodes) {
  if (device === "cpu" || nodes.some((node) => node.on_device)) return null;
  return `${BACKENDS[device]} takes none of this model's nodes: all would run on WASM.`;
}

/** Only cancelling throws. @param {Job} job @param {Progress} progress @param {AbortSignal} signal */
export async function check(job, progress, signal) {
  const around = { preprocessing: null, decoding: null };
  /** @type {Outcome} */
  const outcome = {
    job,
    status: "",
    message: "",
    threads: 0,
    outputs: {},
    nodes: [],
    rounds: [],
    around,
    warnings: [],
  };
  let wasHidden = document.hidden;
  const noteHiding = () => {
    wasHidden = true;
  };
  document.addEventListener("visibilitychange", noteHiding);
  try {
    /** @type {Expected} */
    const expected = unpack(await (await download(job.artifact.samples, progress, signal)).arrayBuffer());
    for (let round = 0; round < ROUNDS && outcome.status !== "skipped"; round++) {
      await runRound(outcome, expected, progress, signal);
    }
  } catch (error) {
    signal.throwIfAborted();
    return { ...outcome, status: "error", message: /** @type {Error} */ (error).message, rounds: [] };
  } finally {
    document.removeEventListener("visibilitychange", noteHiding);
  }
  if (outcome.rounds.length === 0) return outcome;
  if (outcome.status === "fail") outcome.warnings.push("These are the times of a wrong result.");
  if (job.hardware?.startsWith("software"))
    outcome.warnings.push("A software adapter: these times say nothing about a GPU.");
  if (wasHidden) outcome.warnings.push("The page was hidden meanwhile, which can slow it down.");
  return outcome;
}

/** @param {Outcome} outcome @param {Expected} expected @param {Progress} progress @param {AbortSignal} signal */
async function runRound(outcome, expected, progress, signal) {
  const [{ job, rounds }, [{ inputs }]] = [outcome, expected.samples];
  const timing = `Timing, round ${rounds.length + 1} of ${ROUNDS}`;
  const { engine, threads, importTime } = await startEngine(job, progress, signal);
  try {
    progress(rounds.length ? timing : "Running it for the first time", rounds.length / ROUNDS);
    const first = await engine.ask("run", { inputs });
    await engine.ask("bind", { inputs });
    outcome.threads = threads;
    if (rounds.length === 0) {
      outcome.nodes = job.options.device === "cpu" ? [] : await engine.ask("place", { inputs });
      const fallback = totalFallback(job, outcome.nodes);
      await checkParity(outcome, expected, engine, progress);
      if (fallback) return void Object.assign(outcome, { status: "skipped", message: fallback });
      outcome.around = await engine.ask("timeAround");
    }
    progress(timing, (rounds.length + 0.5) / ROUNDS);
    await engine.ask("time", { seconds: WARM_UP_SECONDS });
    /** @type {number[]} */
    const times = await engine.ask("time", { seconds: TIMED_SECONDS, least: LEAST_CALLS });
    const samples = times.filter((_, index) => index % Math.ceil(times.length / MOST_SAMPLES) === 0);
    rounds.push({ importTime, loadTime: first.loadTime, firstRun: first.time, samples });
  } finally {
    engine.close();
  }
}

/** @param {Outcome} outcome @param {Expected} expected @param {Engine} engine @param {Progress} progress */
async function checkParity(outcome, expected, engine, progress) {
  for (const [number, { run, inputs }] of expected.samples.entries()) {
    progress(
      `Checking input ${number + 1} of ${expected.samples.length}`,
      number / expected.samples.length / ROUNDS / 2,
    );
    outcome.outputs[run] = (await engine.ask("run", { inputs })).outputs;
  }
  const { caveat } = outcome.job.artifact;
  const found = preview(
    expected,
    expected.samples.map(({ run }) => outcome.outputs[run]),
  );
  Object.assign(outcome, found.status === "fail" ? found : (caveat ?? found));
}
