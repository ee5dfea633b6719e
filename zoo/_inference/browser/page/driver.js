// The page of `--runtime browser`. It fetches each of zoo's requests, and posts the reply.
import { Engine } from "./engine/client.js";
import { describeBrowser } from "./engine/devices.js";
import { pack, unpack } from "./engine/tensors.js";

/** @type {Map<number, Engine>} */
const engines = new Map();

/** @param {any} request */
async function perform({ action, engine, ...request }) {
  if (action === "describe") return describeBrowser();
  if (action === "close") {
    engines.get(engine)?.close();
    return engines.delete(engine);
  }
  if (action === "load") {
    engines.set(engine, new Engine());
    request.content = new Blob([request.content.bytes]);
  }
  return engines.get(engine)?.ask(action, request);
}

for (;;) {
  const packed = await (await fetch("next", { method: "POST" })).arrayBuffer();
  if (packed.byteLength === 0) continue;
  const request = unpack(packed);
  // Not awaited: the polling tells zoo that the page lives.
  perform(request)
    .then((result) => fetch(`reply/${request.number}`, { method: "POST", body: pack({ result }) }))
    .catch((error) => fetch(`reply/${request.number}`, { method: "POST", body: pack({ error: error.message }) }));
}
