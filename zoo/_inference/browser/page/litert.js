// LiteRT.js.
/** @import {Model, Options, Runtime, Tensor} from "./types.js" */
import { arrayOf, tensorOf } from "./tensors.js";

/**
 * @param {Model} model
 * @param {Uint8Array} content
 * @param {Options} options
 * @param {(name: string) => Promise<{url: string, bytes: ArrayBuffer}>} fetchFile
 * @param {string[]} printed
 * @returns {Promise<Runtime>}
 */
export async function startLiteRt(model, content, options, fetchFile, printed) {
  await fetchFile("wasm-utils.js");
  const litert = await import((await fetchFile("api.js")).url);
  const build = await chooseBuild(litert, options);
  const [script, binary] = [await fetchFile(`${build}.js`), await fetchFile(`${build}.wasm`)];
  Object.assign(self, { Module: { wasmBinary: binary.bytes, mainScriptUrlOrBlob: script.url } });
  const started = await litert.loadLiteRt(script.url);
  const threads = build === "threaded" ? Math.min(options.threads, started.liteRtWasm.getThreadCount()) : 1;
  const accelerator = options.device === "cpu" ? "wasm" : options.device;

  /** @param {number[][]} shapes */
  async function compile(shapes) {
    setInputShapes(content, model, shapes);
    printed.length = 0;
    const compiled = await litert.loadAndCompile(content, {
      accelerator,
      cpuOptions: { numThreads: threads },
      gpuOptions: { precision: "fp32" },
      webNNOptions: { devicePreference: options.webnnDevice ?? "gpu", precision: "fp32" },
    });
    const inputOrder = positions(compiled.getInputDetails(), model.inputs.map((input) => input.name));
    const outputOrder = positions(compiled.getOutputDetails(), model.outputs);
    return {
      compiled,
      /** @param {Tensor[]} inputs */
      async run(inputs) {
        const feeds = inputOrder.map((index) => new litert.Tensor(arrayOf(inputs[index]), inputs[index].shape));
        const results = await compiled.run(feeds);
        const outputs = [];
        for (const [index, result] of results.entries()) {
          outputs[outputOrder[index]] = tensorOf(result.type.dtype, result.type.layout.dimensions, await result.data());
        }
        for (const tensor of [...feeds, ...results]) tensor.delete();
        return outputs;
      },
      release: () => compiled.delete(),
    };
  }

  return {
    threads,
    fixesShapes: true,
    compile,
    async place(inputs) {
      const session = await compile(inputs.map((input) => input.shape));
      throw new Error(JSON.stringify([session.compiled.isFullyAccelerated, session.compiled.options.accelerator, printed]));
    },
    profile: async () => [],
  };
}

/** Only the build with JSPI can share a model between a GPU and the CPU. @param {any} litert @param {Options} options */
async function chooseBuild(litert, { device, threads }) {
  if (!(await litert.supportsFeature("relaxedSimd"))) return "compat";
  if (device !== "cpu") return (await litert.supportsFeature("jspi")) ? "jspi" : "plain";
  return threads > 1 ? "threaded" : "plain";
}

/** Where each of LiteRT's ends is in zoo's order. @param {{name: string}[]} ends @param {string[]} names */
function positions(ends, names) {
  const found = ends.map((end) => names.indexOf(end.name));
  const isOneToOne = !found.includes(-1) && new Set(found).size === found.length;
  return isOneToOne ? found : ends.map((_, index) => index);
}

/**
 * LiteRT.js cannot resize an input, so the free sizes are written into the loaded copy of the file.
 * @param {Uint8Array} content @param {Model} model @param {number[][]} shapes
 */
function setInputShapes(content, model, shapes) {
  const view = new DataView(content.buffer, content.byteOffset);
  const int = (/** @type {number} */ at) => view.getInt32(at, true);
  const follow = (/** @type {number} */ at) => at + int(at);
  /** The first item of a table's vector. @param {number} table @param {number} field */
  const vector = (table, field) => follow(table + view.getUint16(table - int(table) + 4 + 2 * field, true)) + 4;
  const graph = follow(vector(follow(0), 2)); // Model.subgraphs[0]
  for (const [input, { shape }] of model.inputs.entries()) {
    const tensor = follow(vector(graph, 0) + 4 * int(vector(graph, 1) + 4 * input)); // tensors[inputs[input]]
    for (const [axis, size] of shape.entries()) {
      if (size === null) view.setInt32(vector(tensor, 0) + 4 * axis, shapes[input][axis], true);
    }
  }
}
