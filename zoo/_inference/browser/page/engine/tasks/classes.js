// A class for the image or for each pixel: tasks/classification.py and segmentation.py.
/** @import {Decode} from "../types.js" */
import { argmax, bestFirst, isDistribution, max, min, rowsOf, softmax } from "./numbers.js";

/** @type {Decode} */
export function classification(outputs, _size, _threshold, most) {
  const { values } = outputs[outputs.length - 1];
  const scores = isDistribution(values, 0.5) ? [...values] : softmax(values);
  return { labels: bestFirst(scores.map((score, index) => ({ index, score }))).slice(0, most) };
}

/** @type {Decode} */
export function segmentation([{ shape, values }]) {
  const [height, width, depth = 1] = shape;
  /** @type {(winners: number[], confidence: number[], valueAt: (cell: number, index: number) => number) => any} */
  const masks = (winners, confidence, valueAt) => {
    const classes = [...new Set(winners)].sort((a, b) => a - b);
    const mapOf = (/** @type {number} */ index) => Float32Array.from(winners, (_, cell) => valueAt(cell, index));
    const maps = classes.map((index) => ({ width, height, depth: 1, values: mapOf(index) }));
    return { masks: { classes, maps, winners, confidence } };
  };
  if (depth === 1 && min(values) >= 0 && values.every(Number.isInteger)) {
    return masks([...values], new Array(values.length).fill(1), (cell, index) => Number(values[cell] === index));
  }
  const isProbability = min(values) >= 0 && max(values) <= 1;
  // In a single map, class 1 is the foreground.
  const cells = depth === 1 ? Array.from(values, (x) => [isProbability ? 1 - x : 0, x]) : rowsOf({ shape, values });
  const areProbabilities = cells.every((cell) => isDistribution(cell, 0.05));
  const confidence = cells.map((cell) => max(areProbabilities ? cell : softmax(cell)));
  return masks(cells.map(argmax), confidence, (cell, index) => cells[cell][index]);
}
