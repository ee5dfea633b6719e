// Fetching a file of the site, and using it only if it is whole.
/** @import {Download, Progress} from "./types.js" */

/** @param {number} bytes */
export function megabytes(bytes) {
  return bytes < 1e5 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** @param {string} path From the page's folder, which holds this one. */
export function urlOf(path) {
  return new URL(`../${path.split("/").map(encodeURIComponent).join("/")}`, import.meta.url).href;
}

/** @param {Download} file @param {Progress} progress @param {AbortSignal} [signal] */
export async function download(file, progress, signal) {
  let content = await receive(file, "default", progress, signal);
  if (await isWhole(file, content)) return content;
  // The browser's cache may hold the file of an earlier site.
  content = await receive(file, "reload", progress, signal);
  if (await isWhole(file, content)) return content;
  const cause =
    content.size === file.size ? "its checksum is wrong" : `it has ${content.size} bytes instead of ${file.size}`;
  throw new Error(
    `The download of ${file.path} is damaged: ${cause}. Reload the page and try again. ` +
      "If it stays so, the site must be published again.",
  );
}

/** @param {Download} file @param {RequestCache} cache @param {Progress} progress @param {AbortSignal} [signal] */
async function receive(file, cache, progress, signal) {
  const chunks = [];
  try {
    const response = await fetch(urlOf(file.path), { cache, signal });
    if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
    const reader = response.body.getReader();
    for (let received = 0; received <= file.size; ) {
      progress(`Downloading ${file.path.split("/").at(-1)} (${megabytes(file.size)})`, received / file.size);
      const { value } = await reader.read();
      if (!value) break;
      chunks.push(value);
      received += value.length;
    }
    await reader.cancel();
  } catch (error) {
    signal?.throwIfAborted();
    const cause = /** @type {Error} */ (error).message;
    throw new Error(`The download of ${file.path} failed: ${cause}. Check the connection and try again.`);
  }
  return new Blob(chunks);
}

/** @param {Download} file @param {Blob} content */
async function isWhole(file, content) {
  if (content.size !== file.size) return false;
  if (!crypto.subtle) return (await crc32(content)) === file.crc32; // Plain HTTP has no SHA-256.
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await content.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") === file.sha256;
}

/** A megabyte at a time, so that the page stays responsive. @param {Blob} content */
async function crc32(content) {
  const table = Int32Array.from({ length: 256 }, (_, value) => {
    for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
    return value;
  });
  let sum = -1;
  for (let start = 0; start < content.size; start += 2 ** 20) {
    const bytes = new Uint8Array(await content.slice(start, start + 2 ** 20).arrayBuffer());
    for (const byte of bytes) sum = (sum >>> 8) ^ table[(sum ^ byte) & 255];
  }
  return ~sum >>> 0;
}
