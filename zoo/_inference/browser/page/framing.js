// From a picture to a model's input, as pictures/framing.py and Preprocessing.apply do.
/** @import {Model, Picture, Preprocessing, Region} from "./types.js" */
import { drawn, resize } from "./resampling.js";
import { fromNumbers, roundToEven } from "./tensors.js";

const MOST_CROPPED_AWAY = 16;

/** Its RGB pixels, with white under those that are clear. @param {ImageBitmap} bitmap */
export function pictureOf(bitmap) {
  const { width, height } = bitmap;
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!pen) throw new Error("This picture is too large for the browser. Choose a smaller one.");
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

/** With the part of the picture that it shows. @param {Picture} picture @param {Preprocessing} how @param {Model} model */
export function inputFor(picture, how, model) {
  const { fitted, region } = how.rule ? resizedAndCentred(picture, how) : centralPart(picture, how);
  const [pixels, count, depth] = [fitted.values, how.size[0] * how.size[1], how.channels === "grey" ? 1 : 3];
  const [{ dtype, shape }] = model.inputs;
  const batch = shape[0] ?? 1;
  const values = new Float32Array(batch * count * depth);
  for (let channel = 0; channel < depth; channel++) {
    const [mean, std] = [how.mean, how.std].map((numbers) => Math.fround(numbers[channel % numbers.length]));
    const source = how.channels === "BGR" ? 2 - channel : channel;
    const [start, step] = how.layout === "NCHW" ? [channel * count, 1] : [channel, depth];
    for (let pixel = 0; pixel < count; pixel++) {
      const value = depth === 1 ? grey(pixels, 3 * pixel) : pixels[3 * pixel + source];
      values[start + pixel * step] = Math.fround(value - mean) / std;
    }
  }
  for (let item = 1; item < batch; item++) values.copyWithin(item * count * depth, 0, count * depth);
  const sizes = { NHWC: [...how.size, depth], NCHW: [depth, ...how.size], flat: [count * depth] }[how.layout];
  return { input: fromNumbers(dtype, [batch, ...sizes], values), region };
}

/** Pillow's. @param {ArrayLike<number>} pixels @param {number} at */
function grey(pixels, at) {
  return (19595 * pixels[at] + 38470 * pixels[at + 1] + 7471 * pixels[at + 2] + 0x8000) >> 16;
}

/** @param {Picture} picture @param {Region} part @param {number[]} size @param {Preprocessing} how */
function resized(picture, { left, top, width, height }, size, how) {
  const box = [left, top, Math.min(left + width, picture.width), Math.min(top + height, picture.height)];
  return resize(picture, box, size, how.resize);
}

/** @param {Picture} picture @param {Preprocessing} how */
function centralPart(picture, how) {
  const scale = how.crop * Math.min(picture.height / how.size[0], picture.width / how.size[1]);
  const [height, width] = how.crop >= 1 ? [picture.height, picture.width] : how.size.map((side) => scale * side);
  const region = { left: (picture.width - width) / 2, top: (picture.height - height) / 2, width, height };
  return { fitted: resized(picture, region, how.size, how), region };
}

/** The height and width of the whole picture, before its centre is taken. @param {Picture} picture @param {Preprocessing} how */
function resizedSize(picture, how) {
  const [height, width] = how.size.map((side) => Math.floor(side / how.crop + 1e-6));
  if (how.rule === "stretch") return [height, width];
  if (how.rule === "letterbox") {
    const scale = Math.min(height / picture.height, width / picture.width);
    return [picture.height, picture.width].map((side) => Math.max(roundToEven(side * scale), 1));
  }
  if (height * picture.width >= width * picture.height) {
    return [height, Math.floor((height * picture.width) / picture.height)];
  }
  return [Math.floor((width * picture.height) / picture.width), width];
}

/** @param {Picture} picture @param {Preprocessing} how */
function resizedAndCentred(picture, how) {
  const whole = resizedSize(picture, how);
  // Where the input starts in the resized picture. It is negative where that is padded.
  const [top, left] = whole.map((side, axis) => {
    const half = (side - how.size[axis]) / 2;
    return half < 0 || how.centring === "down" ? Math.trunc(half) : roundToEven(half);
  });
  const [height, width] = whole.map((side, axis) => Math.min(side, how.size[axis]));
  const [down, across] = [picture.height / whole[0], picture.width / whole[1]];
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
    ? resized(picture, regionAt(fromRow, fromColumn, [height, width]), [height, width], how)
    : resize(picture, [0, 0, picture.width, picture.height], whole, how.resize);
  const fitted = drawn(how.size[0], how.size[1], (y, x, channel) => {
    const [row, column] = [y + top - fromRow, x + left - fromColumn];
    const isInside = row >= 0 && row < kept.height && column >= 0 && column < kept.width;
    return isInside ? kept.values[3 * (row * kept.width + column) + channel] : how.padding[channel];
  });
  return { fitted, region: regionAt(top, left, how.size) };
}
