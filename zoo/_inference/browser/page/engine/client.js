// A model in a worker of its own: the page stays responsive, and ending the worker frees all that it held.
/** @import {Progress} from "./types.js" */

export class Engine {
  #worker = new Worker(new URL("worker.js", import.meta.url));
  /** @type {{resolve: (result: any) => void, reject: (error: Error) => void} | null} */
  #waiting = null;
  /** @type {Error | null} */
  #ended = null;

  /** @param {Progress} [progress] */
  constructor(progress) {
    this.#worker.onmessage = ({ data }) => {
      if ("progress" in data) progress?.(data.progress, data.share);
      else if (data.isFatal) this.close(new Error(`The runtime crashed: ${data.error}`));
      else if ("error" in data) this.#waiting?.reject(new Error(data.error));
      else this.#waiting?.resolve(data.result);
    };
    this.#worker.onerror = (event) =>
      this.close(new Error(event.message || "Its worker did not start. Reload the page."));
  }

  /** Call a function of engine.js, one at a time. @param {string} action @returns {Promise<any>} */
  ask(action, request = {}) {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      this.#waiting = { resolve, reject };
      this.#worker.postMessage({ ...request, action });
    });
  }

  close(reason = new Error("Cancelled.")) {
    this.#ended = reason;
    this.#worker.terminate();
    this.#waiting?.reject(reason);
  }
}
