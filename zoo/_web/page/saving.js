// Outcomes in zoo's stored form: a benchmark.json with the outputs added. validation/benchmark/page_results.py reads it.
/** @import {Outcome} from "./checking.js" */
/** @import {Browser} from "./engine/devices.js" */
/** @import {Tensor} from "./engine/types.js" */
import { sum } from "./engine/tasks/numbers.js";

const STUDENT_T = 4.303; // At 97.5%, for the three rounds of checking.js.

/** @param {number[]} values @param {number} percent */
export function percentile(values, percent) {
  const [sorted, at] = [[...values].sort((a, b) => a - b), ((values.length - 1) * percent) / 100];
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1);
}

/** @param {number[]} values */
function meanAndDeviation(values) {
  const mean = sum(values) / values.length;
  return { mean, deviation: Math.sqrt(sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1)) };
}

/** As benchmark/statistics.py has it. @param {number[][]} samples */
function latencyOf(samples) {
  const [all, logs] = [samples.flat(), meanAndDeviation(samples.map((round) => Math.log(percentile(round, 50))))];
  const [median, margin] = [percentile(all, 50), (STUDENT_T * logs.deviation) / Math.sqrt(samples.length)];
  const [low, high] = [Math.min(Math.exp(logs.mean - margin), median), Math.max(Math.exp(logs.mean + margin), median)];
  const [p90, p99] = [90, 99].map((percent) => (all.length * (100 - percent) >= 500 ? percentile(all, percent) : null));
  return { median, low, high, ...meanAndDeviation(all), p90, p99, count: all.length };
}

/** @param {Outcome} outcome */
export function placementOf({ nodes }) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { operator } of nodes.filter((node) => node.on_device))
    counts.set(operator, (counts.get(operator) ?? 0) + 1);
  const fallen = nodes.filter((node) => !node.on_device && node.is_compute);
  return { on_device: Object.fromEntries(counts), on_cpu: fallen.map((node) => `${node.name} (${node.operator})`) };
}

/** @param {Outcome} outcome @param {Browser} browser */
function factsOf({ job: { site, artifact, options, hardware }, threads }, browser) {
  const { title, version } = site.runtimes[artifact.model.runtime];
  const [{ sha256 }, { device }, runtime] = [artifact.file, options, `${title} ${version} in ${browser.name}`];
  return { artifact: artifact.name, sha256, target: artifact.model.format, runtime, device, hardware, threads };
}

/** @param {Outcome} outcome @param {Browser} browser */
export function measurementOf(outcome, browser) {
  const { job, rounds } = outcome;
  const samples = rounds.map((round) => round.samples.map((time) => Number(time.toPrecision(5))));
  const [latency, batch] = [latencyOf(samples), job.artifact.model.inputs[0].shape[0] ?? 1];
  const middle = (/** @type {"importTime" | "loadTime" | "firstRun"} */ key) =>
    percentile(
      rounds.map((r) => r[key]),
      50,
    );
  const [throughput, placement] = [(1000 * batch) / latency.median, placementOf(outcome)];
  const fallback = placement.on_cpu.length ? [`${placement.on_cpu.length} nodes fell back to the CPU.`] : [];
  return {
    ...factsOf(outcome, browser),
    precision: job.artifact.precision,
    batch,
    in_flight: 1,
    import_time: middle("importTime"),
    load_time: middle("loadTime"),
    first_call: middle("firstRun"),
    ...outcome.around,
    latency,
    throughput,
    gflops: job.artifact.flops && (job.artifact.flops * throughput) / 1e9,
    peak_memory: 0,
    placement: job.options.device === "cpu" ? null : placement,
    warnings: [...outcome.warnings, ...fallback],
    samples,
  };
}

/** @param {Tensor} tensor */
async function saved({ dtype, shape, bytes }) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    Object.assign(reader, { onload: resolve, onerror: reject }).readAsDataURL(new Blob([bytes]));
  });
  return { dtype, shape, data: String(reader.result).split(",")[1] ?? "" };
}

/** @param {Outcome} outcome @param {Browser} browser */
async function runOf(outcome, browser) {
  const { job, status, message, nodes } = outcome;
  /** @type {Record<string, object[]>} */
  const outputs = {};
  for (const [run, tensors] of Object.entries(outcome.outputs)) outputs[run] = await Promise.all(tensors.map(saved));
  const { title: model, expected_sha256 } = job.artifact;
  const error = status === "error" ? message : null;
  return { model, ...factsOf(outcome, browser), expected_sha256, preview: status, error, nodes, outputs };
}

/** @param {Outcome[]} outcomes @param {Browser} browser */
export async function resultFile(outcomes, browser) {
  const [{ site }, { hardware }, time] = [outcomes[0].job, browser.devices.webgpu, new Date().toISOString()];
  const missing = Object.entries(browser.devices).flatMap(([name, { missing }]) => (missing ? [[name, missing]] : []));
  const result = {
    saved_by: "zoo web",
    format_version: 1,
    time,
    browser: {
      name: browser.name,
      user_agent: navigator.userAgent,
      is_secure: isSecureContext,
      is_isolated: crossOriginIsolated,
      missing: Object.fromEntries(missing),
    },
    machine: { cpu: "unknown processor", cores: browser.cores, system: browser.name, gpus: hardware ? [hardware] : [] },
    libraries: { zoo: site.zoo, ...Object.fromEntries(Object.values(site.runtimes).map((r) => [r.title, r.version])) },
    measurements: outcomes.filter(({ rounds }) => rounds.length).map((outcome) => measurementOf(outcome, browser)),
    comparisons: [],
    runs: await Promise.all(outcomes.map((outcome) => runOf(outcome, browser))),
  };
  const name = `zoo-browser-${time.slice(0, 19).replaceAll(":", "").replace("T", "-")}.json`;
  return new File([JSON.stringify(result, null, 1)], name, { type: "application/json" });
}
