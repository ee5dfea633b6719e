// tasks/ssd.py.
/** @import {Decode} from "../types.js" */
import { cornersOf, suppress } from "./boxes.js";
import { sigmoid } from "./numbers.js";

const SCALES = [0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1];
const ASPECTS = [1, 2, 0.5, 3, 0.3333];
/** @type {Map<string, number[][]>} */
const anchorsBySize = new Map();

/** Rows of centre y, centre x, height and width. @param {number[]} size */
function makeAnchors(size) {
  const base = size.map((side) => Math.min(...size) / side);
  const anchors = [];
  for (const [level, scale] of SCALES.slice(0, -1).entries()) {
    const usual = [...ASPECTS.map((aspect) => [scale, aspect]), [Math.sqrt(scale * SCALES[level + 1]), 1]];
    const kinds = level ? usual : [[0.1, 1], usual[1], usual[2]];
    const [rows, columns] = size.map((side) => Math.ceil(side / (16 << level)));
    for (let cell = 0; cell < rows * columns; cell++) {
      const centre = [(Math.floor(cell / columns) + 0.5) / rows, ((cell % columns) + 0.5) / columns];
      for (const [side, aspect] of kinds) {
        anchors.push([...centre, (side / Math.sqrt(aspect)) * base[0], side * Math.sqrt(aspect) * base[1]]);
      }
    }
  }
  return anchors;
}

/** @type {Decode} */
export function ssd([encodings, { shape, values: logits }], size, threshold, most) {
  const anchors = anchorsBySize.get(`${size}`) ?? makeAnchors(size);
  anchorsBySize.set(`${size}`, anchors);
  const [count, columns] = shape;
  if (count !== anchors.length) throw new Error(`The model has ${count} boxes, and SSD at its size ${anchors.length}.`);
  const least = Math.fround(Math.log(threshold / (1 - threshold)));
  /** @type {number[]} */
  const waiting = [];
  // Column 0 is the background.
  for (let at = 0; at < logits.length; at++) if (logits[at] > least && at % columns) waiting.push(at);
  waiting.sort((a, b) => logits[b] - logits[a]);

  function* visibleBoxes() {
    for (const at of waiting) {
      const row = Math.floor(at / columns);
      const [y, x, height, width] = anchors[row];
      const [down, across, ...logarithms] = encodings.values.subarray(4 * row, 4 * row + 4);
      const [taller, wider] = logarithms.map((value) => Math.exp(Math.min(value / 5, 20)));
      const corners = cornersOf([x + (across / 10) * width, y + (down / 10) * height, wider * width, taller * height]);
      if (corners[2] > 0 && corners[3] > 0 && corners[0] < 1 && corners[1] < 1) {
        yield { corners, score: sigmoid(logits[at]), index: (at % columns) - 1 };
      }
    }
  }
  return { boxes: suppress(visibleBoxes(), most) };
}
