// From an image to a model's input, as images/framing.py and Preprocessing.apply do.
/** @import {Model, Image, Preprocessing, Region} from "./types.js" */
import { drawn, resize } from "./resampling.js";
import { fromNumbers, roundToEven } from "./tensors.js";

const MOST_CROPPED_AWAY = 16;

/** Its RGB pixels, with white under those that are clear. @param {ImageBitmap} bitmap */
export function imageOf(bitmap) {
  const { width, height } = bitmap;
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!pen) throw new Error("This image is too large for the browser. Choose a smaller one.");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0);
  bitmap.close();
  const { data } = pen.getImageData(0, 0, width, height);
  const values = new Uint8Array(3 * width * height);
  for (let from = 0, to = 0; to < values.length; from += 4, to += 3) {
    values[to] = data[from];
    values[to + 1] = data[from + 1];
    values[to + 2] = data[from + 2];
  }
  return { width, height, depth: 3, values };
}

/** With the part of the image that it shows. @param {Image} image @param {Preprocessing} preprocessing @param {Model} model */
export function inputFor(image, preprocessing, model) {
  const { fitted, region } = preprocessing.rule
    ? resizedAndCentred(image, preprocessing)
    : centralPart(image, preprocessing);
  const { size, channels, layout } = preprocessing;
  const [pixels, count, depth] = [fitted.values, size[0] * size[1], channels === "grey" ? 1 : 3];
  const [{ dtype, shape }] = model.inputs;
  const batch = shape[0] ?? 1;
  const values = new Float32Array(batch * count * depth);
  for (let channel = 0; channel < depth; channel++) {
    const [mean, std] = [preprocessing.mean, preprocessing.std].map((numbers) =>
      Math.fround(numbers[channel % numbers.length]),
    );
    const source = channels === "BGR" ? 2 - channel : channel;
    const [start, step] = layout === "NCHW" ? [channel * count, 1] : [channel, depth];
    for (let pixel = 0; pixel < count; pixel++) {
      const value = depth === 1 ? grey(pixels, 3 * pixel) : pixels[3 * pixel + source];
      values[start + pixel * step] = Math.fround(value - mean) / std;
    }
  }
  for (let item = 1; item < batch; item++) values.copyWithin(item * count * depth, 0, count * depth);
  const sizes = { NHWC: [...size, depth], NCHW: [depth, ...size], flat: [count * depth] }[layout];
  return { input: fromNumbers(dtype, [batch, ...sizes], values), region };
}

/** Pillow's. @param {ArrayLike<number>} pixels @param {number} at */
function grey(pixels, at) {
  return (19595 * pixels[at] + 38470 * pixels[at + 1] + 7471 * pixels[at + 2] + 0x8000) >> 16;
}

/** @param {Image} image @param {Region} part @param {number[]} size @param {Preprocessing} preprocessing */
function resized(image, { left, top, width, height }, size, preprocessing) {
  const box = [left, top, Math.min(left + width, image.width), Math.min(top + height, image.height)];
  return resize(image, box, size, preprocessing.resize);
}

/** @param {Image} image @param {Preprocessing} preprocessing */
function centralPart(image, preprocessing) {
  const { size, crop } = preprocessing;
  const scale = crop * Math.min(image.height / size[0], image.width / size[1]);
  const [height, width] = crop >= 1 ? [image.height, image.width] : size.map((side) => scale * side);
  const region = { left: (image.width - width) / 2, top: (image.height - height) / 2, width, height };
  return { fitted: resized(image, region, size, preprocessing), region };
}

/** The height and width of the whole image, before its centre is taken. @param {Image} image @param {Preprocessing} preprocessing */
function resizedSize(image, preprocessing) {
  const [height, width] = preprocessing.size.map((side) => Math.floor(side / preprocessing.crop + 1e-6));
  if (preprocessing.rule === "stretch") return [height, width];
  if (preprocessing.rule === "letterbox") {
    const scale = Math.min(height / image.height, width / image.width);
    return [image.height, image.width].map((side) => Math.max(roundToEven(side * scale), 1));
  }
  if (height * image.width >= width * image.height) {
    return [height, Math.floor((height * image.width) / image.height)];
  }
  return [Math.floor((width * image.height) / image.width), width];
}

/** @param {Image} image @param {Preprocessing} preprocessing */
function resizedAndCentred(image, preprocessing) {
  const whole = resizedSize(image, preprocessing);
  // Where the input starts in the resized image. It is negative where that is padded.
  const [top, left] = whole.map((side, axis) => {
    const half = (side - preprocessing.size[axis]) / 2;
    return half < 0 || preprocessing.centring === "down" ? Math.trunc(half) : roundToEven(half);
  });
  const [height, width] = whole.map((side, axis) => Math.min(side, preprocessing.size[axis]));
  const [down, across] = [image.height / whole[0], image.width / whole[1]];
  /** @type {(y: number, x: number, size: number[]) => Region} */
  const regionAt = (y, x, size) => ({
    left: x * across,
    top: y * down,
    width: size[1] * across,
    height: size[0] * down,
  });
  // Of a long strip, only the part that is kept is resized.
  const isStrip = whole[0] * whole[1] > MOST_CROPPED_AWAY * height * width;
  const [fromRow, fromColumn] = isStrip ? [Math.max(top, 0), Math.max(left, 0)] : [0, 0];
  const kept = isStrip
    ? resized(image, regionAt(fromRow, fromColumn, [height, width]), [height, width], preprocessing)
    : resize(image, [0, 0, image.width, image.height], whole, preprocessing.resize);
  const fitted = drawn(preprocessing.size[0], preprocessing.size[1], (y, x, channel) => {
    const [row, column] = [y + top - fromRow, x + left - fromColumn];
    const isInside = row >= 0 && row < kept.height && column >= 0 && column < kept.width;
    return isInside ? kept.values[3 * (row * kept.width + column) + channel] : preprocessing.padding[channel];
  });
  return { fitted, region: regionAt(top, left, preprocessing.size) };
}
