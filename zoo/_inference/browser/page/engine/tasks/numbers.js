// The little of NumPy that the tasks need.
/** @import {Table} from "../types.js" */

/** @param {number} length */
export const indices = (length) => Array.from({ length }, (_, index) => index);
/** @param {number} x */
export const sigmoid = (x) => 0.5 + 0.5 * Math.tanh(0.5 * x);
/** @param {Float32Array | number[]} values */
export const sum = (values) => /** @type {number[]} */ (values).reduce((total, value) => total + value, 0);
/** @param {Float32Array | number[]} values */
export const max = (values) => values[argmax(values)] ?? -Infinity;
/** @param {Float32Array | number[]} values */
export const min = (values) => /** @type {number[]} */ (values).reduce((a, b) => Math.min(a, b), Infinity);

/** The first of the largest. @param {Float32Array | number[]} values */
export function argmax(values) {
  let best = 0;
  for (let index = 1; index < values.length; index++) if (values[index] > values[best]) best = index;
  return best;
}

/** @param {Float32Array | number[]} logits */
export function softmax(logits) {
  const largest = max(logits);
  const powers = Array.from(logits, (x) => Math.exp(x - largest));
  const total = sum(powers);
  return powers.map((power) => power / total);
}

/** @param {Float32Array | number[]} values @param {number} slack */
export function isDistribution(values, slack) {
  return min(values) >= 0 && Math.abs(sum(values) - 1) < slack;
}

/** Equal ones keep their order. @template {{score: number}} T @param {T[]} items */
export function bestFirst(items) {
  return items.sort((a, b) => b.score - a.score);
}

/** Its vectors along the last axis. @param {Table} table */
export function rowsOf({ shape, values }) {
  const length = shape[shape.length - 1];
  return indices(values.length / length).map((row) => values.subarray(row * length, (row + 1) * length));
}

/** With its first axis last. @param {Table} table @returns {Table} */
export function firstAxisLast({ shape: [first, ...rest], values }) {
  const others = values.length / first;
  return {
    shape: [...rest, first],
    values: values.map((_, at) => values[(at % first) * others + Math.floor(at / first)]),
  };
}
