const board = document.getElementById("board");
const offline = document.getElementById("offline");
const scores = () => [...board.querySelectorAll(".match b")];

async function refresh() {
  const response = await fetch(board.dataset.url);
  if (!response.ok) throw new Error(response.statusText);
  const before = new Map(scores().map((score) => [score.id, score.textContent]));
  board.innerHTML = await response.text();
  for (const score of scores()) {
    score.classList.toggle("goal", before.has(score.id) && before.get(score.id) !== score.textContent);
  }
}

async function keepFresh() {
  if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  setTimeout(keepFresh, 1000);
}

keepFresh();
