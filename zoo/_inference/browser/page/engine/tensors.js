// Tensors as bytes and as numbers, and messages that hold them. messages.py is the other side.
/** @import {Tensor} from "./types.js" */

/** @type {Record<string, any>} */
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
  int64: BigInt64Array,
};

/** @param {string} dtype @param {Iterable<number>} shape @param {ArrayBufferView} array @returns {Tensor} */
export function tensorOf(dtype, shape, array) {
  if (!ARRAYS[dtype] || !ArrayBuffer.isView(array)) throw new Error(`A tensor of ${dtype} is not an array of numbers.`);
  return { dtype, shape: [...shape], bytes: new Uint8Array(array.buffer, array.byteOffset, array.byteLength).slice() };
}

/** Its own typed array, over the same bytes. float16 stays as bits. @param {Tensor} tensor */
export function arrayOf({ dtype, bytes }) {
  return new ARRAYS[dtype](bytes.buffer, bytes.byteOffset, bytes.length / ARRAYS[dtype].BYTES_PER_ELEMENT);
}

/** @param {Tensor} tensor @returns {ArrayLike<number> & Iterable<number>} */
export function numbersOf(tensor) {
  if (tensor.dtype === "float16") return Float32Array.from(arrayOf(tensor), fromHalf);
  return tensor.dtype.endsWith("int64") ? Float64Array.from(arrayOf(tensor), Number) : arrayOf(tensor);
}

/** Integers are rounded and clipped. @param {string} dtype @param {number[]} shape @param {Float32Array} values */
export function fromNumbers(dtype, shape, values) {
  if (dtype === "float16") return tensorOf(dtype, shape, Uint16Array.from(values, toHalf));
  if (dtype.startsWith("float")) return tensorOf(dtype, shape, new ARRAYS[dtype](values));
  const levels = 256 ** ARRAYS[dtype].BYTES_PER_ELEMENT;
  const least = dtype.startsWith("int") ? -levels / 2 : 0;
  const whole = values.map((value) => clip(roundToEven(value), least, least + levels - 1));
  return tensorOf(dtype, shape, dtype.endsWith("64") ? ARRAYS[dtype].from(whole, BigInt) : new ARRAYS[dtype](whole));
}

/** @param {number} value @param {number} least @param {number} most */
export function clip(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** As Python and NumPy round. @param {number} value */
export function roundToEven(value) {
  return Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

/** @param {number} bits */
function fromHalf(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
}

/** @param {number} value */
function toHalf(value) {
  const exponent = Math.max(Math.floor(Math.log2(Math.abs(value))), -14);
  const bits = 1024 * (exponent + 14) + roundToEven(Math.abs(value) * 2 ** (10 - exponent));
  return (value < 0 ? 0x8000 : 0) | Math.min(bits, 0x7c00);
}

/** The JSON's length, the JSON, then the bytes of its tensors. @param {unknown} message */
export function pack(message) {
  /** @type {BlobPart[]} */
  const contents = [];
  const json = JSON.stringify(message, (_, value) => {
    if (!(value?.bytes instanceof Uint8Array)) return value;
    contents.push(value.bytes);
    return { dtype: value.dtype, shape: value.shape, byteCount: value.bytes.length };
  });
  const text = new TextEncoder().encode(json);
  return new Blob([Uint32Array.of(text.length), text, ...contents]);
}

/** @param {ArrayBuffer} packed @returns {any} */
export function unpack(packed) {
  let end = 4 + new DataView(packed).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(packed.slice(4, end)), (_, value) => {
    if (value?.byteCount === undefined) return value;
    end += value.byteCount;
    return { dtype: value.dtype, shape: value.shape, bytes: new Uint8Array(packed.slice(end - value.byteCount, end)) };
  });
}
