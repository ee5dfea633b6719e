// tasks/heatmaps.py and posenet.py.
/** @import {Decode, Keypoint, Table} from "../types.js" */
import { clip } from "../tensors.js";
import { bestFirst, indices, sigmoid, sum } from "./numbers.js";

// PoseNet's tree of parts, in the order of its displacement channels.
const PARENTS = [0, 1, 0, 2, 0, 5, 7, 5, 11, 13, 0, 6, 8, 6, 12, 14];
const CHILDREN = [1, 3, 2, 4, 5, 7, 9, 11, 13, 15, 6, 8, 10, 12, 14, 16];
const EDGES = PARENTS.length;
const PARTS = EDGES + 1;
const RADIUS = 20;
const MOST_ROOTS = 256;

/** @param {Table} map @param {number} row @param {number} column @param {number} channel */
const at = ({ shape, values }, row, column, channel) => values[(row * shape[1] + column) * shape[2] + channel];
/** @param {Keypoint} a @param {Keypoint} b */
const areApart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) > RADIUS;

/** The row and column of a channel's best cell. @param {Table} map @param {number} channel */
function peak({ shape: [, columns, depth], values }, channel) {
  let best = 0;
  for (let cell = 1; cell < values.length / depth; cell++) {
    if (values[cell * depth + channel] > values[best * depth + channel]) best = cell;
  }
  return [Math.floor(best / columns), best % columns];
}

/** @type {Decode} */
export function heatmaps([maps]) {
  const pose = indices(maps.shape[2]).map((part) => {
    const [row, column] = peak(maps, part);
    return { x: (column + 0.5) / maps.shape[1], y: (row + 0.5) / maps.shape[0], score: at(maps, row, column, part) };
  });
  return { poses: [pose] };
}

/** The cells that are the best of their neighbours, best first. @param {Table} logits @param {number} threshold */
function rootsOf(logits, threshold) {
  const [rows, columns] = logits.shape;
  const roots = [];
  for (const [index, logit] of logits.values.entries()) {
    const score = sigmoid(logit);
    if (score < threshold) continue;
    const [cell, part] = [Math.floor(index / PARTS), index % PARTS];
    const [row, column] = [Math.floor(cell / columns), cell % columns];
    const near = (/** @type {number} */ n) =>
      at(logits, clip(row + Math.floor(n / 3) - 1, 0, rows - 1), clip(column + (n % 3) - 1, 0, columns - 1), part);
    if (indices(9).every((n) => sigmoid(near(n)) <= score)) roots.push({ row, column, part, score });
  }
  return bestFirst(roots).slice(0, MOST_ROOTS);
}

/** @type {Decode} */
export function posenet([logits, offsets, ...displacements], size, threshold, most) {
  const stride = [16, 32, 8].find((each) => Math.ceil(size[0] / each) === logits.shape[0]) ?? 16;
  /** @type {(point: {x: number, y: number}) => number[]} */
  const cellOf = ({ x, y }) => [y, x].map((value, n) => clip(Math.floor(value / stride + 0.5), 0, logits.shape[n] - 1));
  /** @type {(cell: number[], part: number) => Keypoint} */
  const refined = ([row, column], part) => ({
    x: column * stride + at(offsets, row, column, PARTS + part),
    y: row * stride + at(offsets, row, column, part),
    score: sigmoid(at(logits, row, column, part)),
  });
  /** The channels of one output or two, as if joined. @type {(cell: number[], channel: number) => number} */
  const displacement = ([row, column], channel) => {
    const [first, second] = displacements;
    return channel < first.shape[2]
      ? at(first, row, column, channel)
      : at(second, row, column, channel - first.shape[2]);
  };
  /** @type {(pose: Keypoint[], channel: number, source: number, target: number) => void} */
  const grow = (pose, channel, source, target) => {
    if (!pose[source] || pose[target]) return;
    const cell = cellOf(pose[source]);
    let point = {
      x: pose[source].x + displacement(cell, channel + EDGES),
      y: pose[source].y + displacement(cell, channel),
    };
    for (let round = 0; round < 2; round++) point = refined(cellOf(point), target);
    pose[target] = { ...point, score: refined(cellOf(point), target).score };
  };
  /** @type {(pose: Keypoint[]) => Keypoint[]} */
  const inFractions = (pose) => pose.map(({ x, y, score }) => ({ x: x / size[1], y: y / size[0], score }));

  if (most === 1) return { poses: [inFractions(indices(PARTS).map((part) => refined(peak(logits, part), part)))] };
  /** @type {Keypoint[][]} */
  const taken = [];
  for (const { row, column, part } of rootsOf(logits, threshold)) {
    /** @type {Keypoint[]} */
    const pose = [];
    pose[part] = refined([row, column], part);
    if (taken.length === most || !taken.every((other) => areApart(other[part], pose[part]))) continue;
    for (const edge of indices(EDGES).reverse()) grow(pose, 2 * EDGES + edge, CHILDREN[edge], PARENTS[edge]);
    for (const edge of indices(EDGES)) grow(pose, edge, PARENTS[edge], CHILDREN[edge]);
    // A keypoint that a better pose has already counts for nothing in this one.
    taken.push(
      pose.map((point, n) => (taken.every((other) => areApart(other[n], point)) ? point : { ...point, score: 0 })),
    );
  }
  const scored = taken.map((pose) => ({ pose, score: sum(pose.map((point) => point.score)) / PARTS }));
  return {
    poses: bestFirst(scored.filter(({ score }) => score >= threshold / 2)).map(({ pose }) => inFractions(pose)),
  };
}
