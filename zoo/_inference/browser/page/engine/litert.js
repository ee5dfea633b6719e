// LiteRT.js.
/** @import {Model, Options, Runtime, Tensor} from "./types.js" */
import { arrayOf, tensorOf } from "./tensors.js";

// Field numbers of TFLite's schema: in a Model, in a SubGraph, and in a Tensor.
const SUBGRAPHS = 2;
const [TENSORS, INPUTS, OUTPUTS] = [0, 1, 2];
const [SHAPE, SHAPE_SIGNATURE] = [0, 7];
const LOG_LEVELS = ["VERBOSE", "DEBUG", "INFO", "WARNING", "ERROR"];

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
    const outputShapes = model.outputShapes[JSON.stringify(shapes)];
    if (!outputShapes) throw new Error(`LiteRT.js cannot take inputs of ${JSON.stringify(shapes)}. Use the ONNX file.`);
    printed.length = 0;
    const compiled = await litert.loadAndCompile(withShapes(content, shapes, outputShapes), {
      accelerator,
      cpuOptions: { numThreads: threads },
      gpuOptions: { precision: "fp32" },
      webNNOptions: { devicePreference: options.webnnDevice ?? "gpu", precision: "fp32" },
    });
    const inputOrder = positions(
      compiled.getInputDetails(),
      model.inputs.map((input) => input.name),
    );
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
        clearUnusedRows(outputs, model);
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
      // It does not list its nodes. It prints which operators it left, and its work on a device can be counted.
      const [isWhole, said] = [session.compiled.isFullyAccelerated, printed.join("\n")];
      const dispatches = await countDispatches(() => session.run(inputs));
      session.release();
      const operators = new Set([...said.matchAll(/^(?:CUSTOM )?([A-Z]\w+): /gm)].map((match) => match[1]));
      const left = [...operators].filter((name) => !LOG_LEVELS.includes(name));
      const onCpu = isWhole ? [] : left.length ? left : ["LiteRT.js does not say which"];
      return [
        { name: "graph", operator: "LiteRT graph", on_device: dispatches > 0, is_compute: true },
        ...onCpu.map((operator) => ({ name: "one or more", operator, on_device: false, is_compute: true })),
      ];
    },
    profile: async () => [],
  };
}

/** How often it hands work to WebGPU or WebNN. @param {() => Promise<unknown>} work */
async function countDispatches(work) {
  const { GPUComputePassEncoder, MLContext } = /** @type {any} */ (self);
  let count = 0;
  const methods = [
    [GPUComputePassEncoder?.prototype, "dispatchWorkgroups"],
    [MLContext?.prototype, "dispatch"],
  ];
  const originals = methods.filter(([owner]) => owner).map(([owner, name]) => [owner, name, owner[name]]);
  for (const [owner, name, original] of originals) {
    owner[name] = function (/** @type {unknown[]} */ ...given) {
      count++;
      return original.apply(this, given);
    };
  }
  await work().finally(() => {
    for (const [owner, name, original] of originals) owner[name] = original;
  });
  return count;
}

/** Rows after the last detection hold whatever was in that memory. @param {Tensor[]} outputs @param {Model} model */
function clearUnusedRows(outputs, { detections }) {
  for (const { results, count, rowsEach } of detections) {
    const used = arrayOf(outputs[count])[0] * rowsEach;
    for (const { bytes, shape } of results.map((index) => outputs[index]))
      bytes.fill(0, (used * bytes.length) / shape[1]);
  }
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
 * LiteRT.js refuses a free size, and sizes each result by what the file declares. So the copy that it loads declares
 * the shapes of this run. Each goes at the end of the flatbuffer, and its tensor is pointed there.
 * @param {Uint8Array} content @param {number[][]} inputs @param {number[][]} outputs
 */
function withShapes(content, inputs, outputs) {
  let end = 4 * Math.ceil(content.length / 4);
  const copy = new Uint8Array(end + 4 * [...inputs, ...outputs].flatMap((shape) => [0, ...shape]).length);
  copy.set(content);
  const view = new DataView(copy.buffer);
  const int = (/** @type {number} */ at) => view.getInt32(at, true);
  const follow = (/** @type {number} */ at) => at + int(at);
  /** Where a table holds a field, or 0. @param {number} table @param {number} number */
  const field = (table, number) => {
    const [directory, entry] = [table - int(table), 4 + 2 * number];
    const offset = entry < view.getUint16(directory, true) ? view.getUint16(directory + entry, true) : 0;
    return offset && table + offset;
  };
  /** @param {number} table @param {number} number @param {number} index */
  const item = (table, number, index) => follow(field(table, number)) + 4 + 4 * index;
  const graph = follow(item(follow(0), SUBGRAPHS, 0));
  for (const [side, shapes] of /** @type {const} */ ([
    [INPUTS, inputs],
    [OUTPUTS, outputs],
  ])) {
    for (const [index, shape] of shapes.entries()) {
      const tensor = follow(item(graph, TENSORS, int(item(graph, side, index))));
      const fields = [field(tensor, SHAPE), field(tensor, SHAPE_SIGNATURE)];
      if (!fields[0] && shape.length) throw new Error("LiteRT.js needs the shape of each output. Use the ONNX file.");
      for (const at of fields.filter(Boolean)) view.setInt32(at, end - at, true);
      new Int32Array(copy.buffer, end).set([shape.length, ...shape]);
      end += 4 + 4 * shape.length;
    }
  }
  return copy;
}
