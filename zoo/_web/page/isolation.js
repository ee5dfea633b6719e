// A service worker that adds the two headers without which a page has no threads. Static hosts do not send them.
const scope = /** @type {any} */ (self);

scope.addEventListener("install", () => scope.skipWaiting());
scope.addEventListener("activate", (/** @type {any} */ event) => event.waitUntil(scope.clients.claim()));
scope.addEventListener("fetch", (/** @type {any} */ event) => {
  // Only this page and its workers: other pages in the same folder may need what isolation forbids.
  const { destination, url } = event.request;
  const isThePage = ["", "index.html"].includes(url.slice(scope.registration.scope.length).replace(/[?#].*/, ""));
  if (isThePage || destination === "worker" || destination === "script") event.respondWith(isolated(event.request));
});

/** @param {Request} request */
async function isolated(request) {
  const response = await fetch(request);
  if (response.status === 0) return response;
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, statusText: response.statusText, headers });
}
