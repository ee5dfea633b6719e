// A classic worker, since LiteRT.js loads itself with importScripts. It passes each request to engine.js.

/** @type {string[]} What the runtimes print. Only there do they say where each node runs. */
const printed = [];
for (const level of /** @type {const} */ (["debug", "info", "log", "warn", "error"])) {
  console[level] = (...parts) => printed.push(parts.join(" "));
}

/** @param {any} error */
function fail(error) {
  // After a trap, a runtime's memory is in an unknown state, and its next call may never return.
  postMessage({ error: String(error?.message || error), isFatal: error instanceof WebAssembly.RuntimeError });
}

addEventListener("unhandledrejection", (event) => fail(event.reason));
addEventListener("message", async ({ data: { action, ...request } }) => {
  try {
    const actions = /** @type {Record<string, any>} */ (await import("./engine.js"));
    postMessage({ result: await actions[action](request, printed) });
  } catch (error) {
    fail(error);
  }
});
