// The shape of site.json, which site.py writes.
/** @import {Download, Model} from "./engine/types.js" */

/**
 * @typedef {object} Artifact One of site.json's.
 * @property {string} name Its path among the site's builds.
 * @property {string} title
 * @property {string} precision
 * @property {boolean} trained
 * @property {string | null} licence
 * @property {number | null} flops
 * @property {Model} model
 * @property {Download} file
 * @property {Download} samples Inputs, with the source's outputs and the limits on each output.
 * @property {string} expected_sha256
 * @property {{status: string, message: string} | null} caveat Why even the right outputs would not pass.
 */

/**
 * @typedef {object} Site
 * @property {string} zoo
 * @property {Artifact[]} artifacts
 * @property {Record<string, {title: string, version: string, files: Record<string, Download>}>} runtimes
 */

export {};
