// Resizing, pixel for pixel as Pillow and OpenCV do. A canvas's own scaling differs from browser to browser.
/** @import {Image} from "./types.js" */
import { clip, roundToEven } from "./tensors.js";

const WEIGHT_BITS = 22; // Pillow's fixed point.
const sinc = (/** @type {number} */ x) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
/** @type {Record<string, {support: number, weight: (distance: number) => number}>} */
const FILTERS = {
  bilinear: { support: 1, weight: (x) => 1 - x },
  bicubic: { support: 2, weight: (x) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5) },
  lanczos: { support: 3, weight: (x) => sinc(x) * sinc(x / 3) },
};

/**
 * @param {Image} image
 * @param {number[]} box The left, top, right and bottom of the part to take.
 * @param {number[]} size Its new height and width.
 * @param {string} interpolation
 * @returns {Image}
 */
export function resize(image, box, [height, width], interpolation) {
  if (interpolation === "nearest") return nearest(image, box.map(roundToEven), height, width);
  if (interpolation === "opencv") return fromFourPixels(image, box, height, width);
  const [left, top, right, bottom] = box.map(Math.fround);
  const across = (/** @type {Image} */ source) => filter(source, "width", left, right, width, interpolation);
  const down = (/** @type {Image} */ source) => filter(source, "height", top, bottom, height, interpolation);
  // Each pass rounds, so the order counts. This is Pillow 13's.
  const losesMoreRows = image.height - height > Math.max(2 * (image.width - width), 0);
  return losesMoreRows ? across(down(image)) : down(across(image));
}

/**
 * One pass of Pillow's resize.
 * @param {Image} image @param {"width" | "height"} side @param {number} from @param {number} to
 * @param {number} length @param {string} interpolation
 * @returns {Image}
 */
function filter(image, side, from, to, length, interpolation) {
  const { values: source, depth } = image;
  const isBytes = source instanceof Uint8Array;
  const [lines, step] = side === "width" ? [image.height, depth] : [1, image.width * depth];
  const values = isBytes ? new Uint8Array(lines * length * step) : new Float32Array(lines * length * step);
  const scale = Math.fround(to - from) / length;
  for (let target = 0; target < length; target++) {
    const { first, weights } = weightsAt(from + (target + 0.5) * scale, scale, image[side], interpolation);
    const factors = isBytes ? weights.map((w) => Math.trunc(w * 2 ** WEIGHT_BITS + (w < 0 ? -0.5 : 0.5))) : weights;
    for (let line = 0; line < lines; line++) {
      const [read, write] = [(line * image[side] + first) * step, (line * length + target) * step];
      for (let offset = 0; offset < step; offset++) {
        let sum = 0;
        for (let tap = 0; tap < factors.length; tap++) sum += factors[tap] * source[read + tap * step + offset];
        values[write + offset] = isBytes ? clip((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS, 0, 255) : sum;
      }
    }
  }
  return { ...image, [side]: length, values };
}

/** @param {number} centre @param {number} scale @param {number} length @param {string} interpolation */
function weightsAt(centre, scale, length, interpolation) {
  const { support, weight } = FILTERS[interpolation];
  const width = Math.max(scale, 1);
  const first = Math.max(Math.trunc(centre - support * width + 0.5), 0);
  const end = Math.min(Math.trunc(centre + support * width + 0.5), length);
  const weights = Float64Array.from({ length: end - first }, (_, tap) => {
    const distance = Math.abs((tap + first - centre + 0.5) * (1 / width));
    return distance < support ? weight(distance) : 0;
  });
  const total = weights.reduce((sum, each) => sum + each, 0) || 1;
  return { first, weights: weights.map((each) => each / total) };
}

/** OpenCV's INTER_NEAREST. @param {Image} image @param {number[]} box @param {number} height @param {number} width */
function nearest(image, [left, top, right, bottom], height, width) {
  /** @param {number} start @param {number} end @param {number} length */
  const sources = (start, end, length) => {
    const size = Math.max(end - start, 1);
    return Array.from({ length }, (_, index) => start + Math.min(Math.trunc(index * (1 / (length / size))), size - 1));
  };
  const [rows, columns] = [sources(top, bottom, height), sources(left, right, width)];
  return drawn(height, width, (y, x, channel) => image.values[3 * (rows[y] * image.width + columns[x]) + channel]);
}

/** Pillow's bilinear transform. @param {Image} image @param {number[]} box @param {number} height @param {number} width */
function fromFourPixels(image, [left, top, right, bottom], height, width) {
  /** @param {number} start @param {number} end @param {number} length @param {number} size */
  const sources = (start, end, length, size) =>
    Array.from({ length }, (_, index) => {
      const position = ((end - start) / length) * (index + 0.5) + start - 0.5;
      const before = Math.floor(position);
      return { before: clip(before, 0, size - 1), after: clip(before + 1, 0, size - 1), share: position - before };
    });
  const [rows, columns] = [sources(top, bottom, height, image.height), sources(left, right, width, image.width)];
  /** @param {number} row @param {number} x @param {number} channel */
  const along = (row, x, channel) => {
    const { before, after, share } = columns[x];
    const first = image.values[3 * (row * image.width + before) + channel];
    return first + (image.values[3 * (row * image.width + after) + channel] - first) * share;
  };
  return drawn(height, width, (y, x, channel) => {
    const above = along(rows[y].before, x, channel);
    return above + (along(rows[y].after, x, channel) - above) * rows[y].share;
  });
}

/**
 * An RGB image of what `valueAt` gives, rounded down.
 * @param {number} height @param {number} width @param {(y: number, x: number, channel: number) => number} valueAt
 * @returns {Image}
 */
export function drawn(height, width, valueAt) {
  const values = new Uint8Array(3 * height * width);
  for (let y = 0, at = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      for (let channel = 0; channel < 3; channel++) values[at++] = valueAt(y, x, channel);
    }
  }
  return { width, height, depth: 3, values };
}
