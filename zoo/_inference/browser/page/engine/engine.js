// What a worker does with its one model. The page and `--runtime browser` both come here.
/** @import {Download, Model, Options, Runtime, Session, Tensor} from "./types.js" */

import { usualThreads } from "./devices.js";
import { download, urlOf } from "./downloads.js";
import { imageOf, inputFor } from "./framing.js";
import { startLiteRt } from "./litert.js";
import { startOnnxRuntime } from "./onnx.js";
import { decode, predictionFor } from "./predictions.js";

// Many steps of the browser's clock, which is coarser on a page that is not isolated.
const SHORTEST_SAMPLE = crossOriginIsolated ? 0.2 : 5;

/** @type {Model} */
let model;
/** @type {Runtime} */
let runtime;
/** @type {{session: Session, shapes: string, loadTime: number} | null} */
let compiled = null;
/** @type {Tensor[]} */
let bound;

/**
 * @param {Options & {model: Model, content: Blob, files?: Record<string, Download>}} request
 * @param {string[]} printed
 */
export async function load(request, printed) {
  model = request.model;
  const content = new Uint8Array(await request.content.arrayBuffer());
  const options = { ...request, threads: crossOriginIsolated ? request.threads || usualThreads() : 1 };
  let downloading = 0;
  /** @param {string} name */
  const fetchFile = async (name) => {
    const [start, url, file] = [performance.now(), urlOf(`runtimes/${model.runtime}/${name}`), request.files?.[name]];
    const found = file ? await download(file, (progress, share) => postMessage({ progress, share })) : await fetch(url);
    const bytes = await found.arrayBuffer();
    downloading += performance.now() - start;
    return { url, bytes };
  };
  const start = performance.now();
  const startRuntime = model.format === "onnx" ? startOnnxRuntime : startLiteRt;
  runtime = await startRuntime(model, content, options, fetchFile, printed);
  const importTime = performance.now() - start - downloading;
  if (!runtime.fixesShapes) await compiledFor([]);
  return { threads: runtime.threads, importTime };
}

/** @param {Tensor[]} inputs */
async function compiledFor(inputs) {
  const shapes = runtime.fixesShapes ? inputs.map((input) => input.shape) : [];
  if (compiled?.shapes !== JSON.stringify(shapes)) {
    await compiled?.session.release();
    compiled = null;
    const start = performance.now();
    const session = await runtime.compile(shapes);
    compiled = { session, shapes: JSON.stringify(shapes), loadTime: performance.now() - start };
  }
  return compiled;
}

/** @param {{inputs: Tensor[]}} request */
export async function run({ inputs }) {
  const { session, loadTime } = await compiledFor(inputs);
  const start = performance.now();
  const outputs = await session.run(inputs);
  return { outputs, loadTime, time: performance.now() - start };
}

/** @param {{outputShapes: Model["outputShapes"]}} request */
export function expect({ outputShapes }) {
  Object.assign(model.outputShapes, outputShapes);
}

/** Keep the inputs for timing. @param {{inputs: Tensor[]}} request */
export function bind({ inputs }) {
  bound = inputs;
}

/** Each call's milliseconds, until its results can be read. @param {{seconds: number, least?: number}} request */
export async function time({ seconds, least = 1 }) {
  const { session } = await compiledFor(bound);
  return repeat(() => session.run(bound), seconds, least);
}

/** Calls too short for the clock are timed several at once. @param {() => unknown} call */
async function repeat(call, seconds = 0, least = 7) {
  const [times, end] = [/** @type {number[]} */ ([]), performance.now() + 1000 * seconds];
  while (times.length < least || performance.now() + times[times.length - 1] / 2 < end) {
    const start = performance.now();
    let calls = 0;
    for (; calls === 0 || performance.now() - start < SHORTEST_SAMPLE; calls++) await call();
    times.push((performance.now() - start) / calls);
  }
  return times;
}

/** The milliseconds before and after inference: for one 640x480 frame, and for one image's outputs. */
export async function timeAround() {
  const { reading } = model;
  if (!reading) return { preprocessing: null, decoding: null };
  const { outputs } = await run({ inputs: bound });
  const values = new Uint8Array(640 * 480 * 3).map((_, index) => index * 31);
  /** Null where it cannot be done, as for a task that the page does not know. @param {() => unknown} call */
  const middle = (call) =>
    repeat(call).then(
      (times) => times.sort((a, b) => a - b)[times.length >> 1],
      () => null,
    );
  return {
    preprocessing: await middle(() => inputFor({ width: 640, height: 480, depth: 3, values }, reading.how, model)),
    decoding: await middle(() => decode(outputs, reading, 0.3, 100)),
  };
}

/** @param {{inputs?: Tensor[]}} request */
export function place({ inputs = bound }) {
  return runtime.place(inputs);
}

/** @param {{inputs: Tensor[], runs: number}} request */
export function profile({ inputs, runs }) {
  return runtime.profile(inputs, runs);
}

/** @param {{bitmap: ImageBitmap, threshold: number}} request */
export async function predict({ bitmap, threshold }) {
  const { reading } = model;
  if (!reading) throw new Error("This model does not say how an image becomes its input.");
  const [start, image] = [performance.now(), imageOf(bitmap)];
  const { input, region } = inputFor(image, reading.how, model);
  const preprocessing = performance.now() - start;
  bound = [input];
  const { outputs, time: inference } = await run({ inputs: bound });
  const ran = performance.now();
  const prediction = predictionFor(decode(outputs, reading, threshold, reading.top), region, reading, image);
  return { prediction, preprocessing, inference, decoding: performance.now() - ran };
}
