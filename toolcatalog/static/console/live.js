// Keeps the page's figures fresh, and says so when it cannot.

const EVERY_MS = 5000;
const PATIENCE_MS = 15000;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const [shown, next] = [document, fresh].map((page) => page.getElementById("live"));
  if (!next) throw new Error("The page has no figures.");
  if (shown.isEqualNode(next)) return;
  const focused = shown.querySelector("a:focus")?.getAttribute("href");
  shown.replaceWith(next);
  if (focused) next.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

for (;;) {
  await new Promise((resume) => setTimeout(resume, EVERY_MS));
  if (document.hidden) continue;
  document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
}
