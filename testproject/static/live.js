// Fetches the page again each second, and replaces the parts marked `data-live` that have changed.
const PATIENCE = 4000;
const offline = document.getElementById("offline");
const shown = new Map();

function replace(part, html) {
  const scores = () => [...part.querySelectorAll(".match b")];
  const before = new Map(scores().map((score) => [score.id, score.textContent]));
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.innerHTML = html;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  for (const score of scores()) {
    score.classList.toggle("goal", before.has(score.id) && before.get(score.id) !== score.textContent);
  }
}

async function refresh() {
  const response = await fetch(document.body.dataset.url, { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const html = page.getElementById(part.id).innerHTML;
    if (html !== (shown.get(part) ?? part.innerHTML)) replace(part, html);
    shown.set(part, html);
  }
}

async function keepFresh() {
  if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  setTimeout(keepFresh, 1000);
}

setTimeout(keepFresh, 1000);
