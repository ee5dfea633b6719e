// A preview of the judge's verdict, at its limits. The judge also looks at logits and at what the outputs mean.
/** @import {Tensor} from "./engine/types.js" */
import { numbersOf } from "./engine/tensors.js";

/** @typedef {{name: string, axis: number, slices: number[], slack: number}} Part Slices of a smaller scale. */
/** @typedef {{output: number, name: string, unit: string, tolerances: number[], parts: Part[]}} Limit */
/** @typedef {{samples: {run: number, name: string, inputs: Tensor[], outputs: Tensor[]}[], limits: Limit[]}} Expected */
/** @typedef {{errorOverLimit: number, text: string}} Figure One comparison, which fails if its ratio is over 1. */

/** The figure that comes nearest to its limit. @param {Expected} expected @param {Tensor[][]} outputs */
export function worstFigure({ samples, limits }, outputs) {
  /** @type {Figure[]} */
  const figures = [];
  for (const { output, name, unit, tolerances, parts } of limits) {
    const pairs = samples.map((sample, run) => [outputs[run][output], sample.outputs[output]]);
    const misshapen = pairs.find(([ours, theirs]) => `${ours.shape}` !== `${theirs.shape}`);
    if (misshapen) {
      const [ours, theirs] = misshapen;
      return { errorOverLimit: Infinity, text: `${name} has the shape [${ours.shape}] instead of [${theirs.shape}]` };
    }
    if (unit === "rms") {
      figures.push(figure(`${name}: rms error`, rmsError(pairs), tolerances[0]));
      continue;
    }
    for (const [run, [ours, theirs]] of pairs.entries()) {
      for (const part of [undefined, ...parts]) {
        const label = `${name}${part ? ` (${part.name})` : ""}: max error`;
        figures.push(figure(label, relativeError(ours, theirs, part), tolerances[run]));
      }
    }
  }
  return figures.sort((a, b) => b.errorOverLimit - a.errorOverLimit).at(0);
}

/** @param {string} label @param {number} error @param {number} limit */
function figure(label, error, limit) {
  const [shown, allowed] = [error, limit].map((value) => value.toExponential(1).replace(".0e", "e"));
  return {
    errorOverLimit: Number.isNaN(error) ? Infinity : error / limit,
    text: `${label} ${shown} (limit ${allowed})`,
  };
}

/** max|a - b| / max|b|. NaN if either holds one. @param {Tensor} ours @param {Tensor} theirs @param {Part} [part] */
function relativeError(ours, theirs, part) {
  const [a, b, { shape }] = [numbersOf(ours), numbersOf(theirs), theirs];
  const step = part ? shape.slice(part.axis + 1).reduce((product, size) => product * size, 1) : 1;
  const slices = new Set(part?.slices);
  let [difference, scale] = [0, 0];
  for (let at = 0; at < b.length; at++) {
    if (part && !slices.has(Math.floor(at / step) % shape[part.axis])) continue;
    if (a[at] !== b[at]) difference = Math.max(difference, Math.abs(a[at] - b[at]));
    if (Number.isFinite(b[at])) scale = Math.max(scale, Math.abs(b[at]));
  }
  return difference <= (part?.slack ?? 0) ? 0 : difference / scale;
}

/** Over all runs together. @param {Tensor[][]} pairs */
function rmsError(pairs) {
  let [difference, scale] = [0, 0];
  for (const [a, b] of pairs.map((pair) => pair.map(numbersOf))) {
    for (let at = 0; at < b.length; at++) {
      if (a[at] !== b[at]) difference += (a[at] - b[at]) ** 2;
      if (Number.isFinite(b[at])) scale += b[at] ** 2;
    }
  }
  return difference && Math.sqrt(difference / scale);
}
