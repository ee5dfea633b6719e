// onnxruntime-web.
/** @import {Model, Options, Runtime, Tensor} from "./types.js" */
import { arrayOf, tensorOf } from "./tensors.js";

const SHAPE_ONLY = ["Shape", "Size", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"];
const LARGEST_SHAPE_DATA = 8;
// A model of one Identity. The runtime starts with its first session, and that is no part of loading a model.
const EMPTY_MODEL = "CAg6NwoQCgF4EgF5IghJZGVudGl0eRIBZ1oPCgF4EgoKCAgBEgQKAggBYg8KAXkSCgoICAESBAoCCAFCBAoAEA0=";

/**
 * @param {Model} model
 * @param {Uint8Array} content
 * @param {Options} options
 * @param {(name: string) => Promise<{url: string, bytes: ArrayBuffer}>} fetchFile
 * @param {string[]} printed
 * @returns {Promise<Runtime>}
 */
export async function startOnnxRuntime(model, content, options, fetchFile, printed) {
  const build = options.device === "cpu" ? "cpu" : "gpu";
  const ort = await import((await fetchFile(`${build}-api.js`)).url);
  ort.env.wasm.wasmPaths = { mjs: (await fetchFile(`${build}.js`)).url };
  ort.env.wasm.wasmBinary = (await fetchFile(`${build}.wasm`)).bytes;
  ort.env.wasm.numThreads = options.threads;
  ort.env.webgpu.powerPreference = "high-performance";
  const empty = Uint8Array.from(atob(EMPTY_MODEL), (letter) => letter.charCodeAt(0));
  await (await ort.InferenceSession.create(empty, { executionProviders: ["wasm"] })).release();
  // Only one is named: with a second, a provider that cannot start would leave its work to that one in silence.
  const webnn = { name: "webnn", deviceType: options.webnnDevice ?? "gpu" };
  const provider = { cpu: "wasm", webgpu: "webgpu", webnn }[options.device];
  const fixesShapes = options.device === "webnn"; // It takes no node whose sizes are free.

  /** @param {number[][]} shapes */
  async function compile(shapes, enableProfiling = false) {
    const sizes = (fixesShapes ? shapes : []).flatMap((shape, input) =>
      shape.map((size, axis) => [model.inputs[input].sizeNames[axis], size]),
    );
    const session = await ort.InferenceSession.create(content, {
      executionProviders: [provider],
      graphOptimizationLevel: options.optimize === false ? "disabled" : "all",
      freeDimensionOverrides: Object.fromEntries(sizes.filter(([name]) => name)),
      logSeverityLevel: 3,
      enableProfiling,
    });
    return {
      /** @param {Tensor[]} inputs */
      async run(inputs) {
        const feeds = inputs.map((x, index) => [
          model.inputs[index].name,
          new ort.Tensor(x.dtype, arrayOf(x), x.shape),
        ]);
        const results = await session.run(Object.fromEntries(feeds));
        return model.outputs.map((name) => tensorOf(results[name].type, results[name].dims, results[name].data));
      },
      release: () => session.release(),
      endProfiling: () => session.endProfiling(),
    };
  }

  /** The profile's event for each node in each run. @param {Tensor[]} inputs @param {number} runs */
  async function nodeEvents(inputs, runs) {
    const session = await compile(
      inputs.map((input) => input.shape),
      true,
    );
    for (let run = 0; run < runs; run++) await session.run(inputs);
    printed.length = 0;
    session.endProfiling();
    const lines = printed.filter((line) => line.startsWith("{") && line.includes("_kernel_time"));
    await session.release();
    return lines.map((line) => JSON.parse(line.replace(/,\s*$/, ""))).filter((event) => event.cat === "Node");
  }

  return {
    threads: ort.env.wasm.numThreads,
    fixesShapes,
    compile,
    async place(inputs) {
      const events = await nodeEvents(inputs, 1);
      return events
        .filter(({ args }) => !args.op_name.startsWith("Memcpy"))
        .map(({ name, args }) => {
          /** @type {number[][]} */
          const shapes = (args.output_type_shape ?? []).flatMap(Object.values);
          const isSmall = shapes.every((shape) => shape.length < 2 && (shape[0] ?? 0) <= LARGEST_SHAPE_DATA);
          return {
            name: name.replace(/_kernel_time$/, ""),
            operator: args.op_name.replace(/^WEBNN_.*/i, "WebNN graph"),
            on_device: args.provider !== "CPUExecutionProvider",
            is_compute: !isSmall && !SHAPE_ONLY.includes(args.op_name),
          };
        });
    },
    async profile(inputs, runs) {
      const events = await nodeEvents(inputs, runs + 1);
      const warm = events.slice(Math.floor(events.length / (runs + 1)));
      return warm.map((event) => [event.args.op_name, event.dur / 1000 / runs]);
    },
  };
}
