// Shows the fields of the chosen kind of trigger, and what the trigger being typed would do.
"use strict";
{
  const preview = document.getElementById("pl-preview");
  const form = preview.closest("form");
  const KINDS = { expression: "cron", every: "interval", at: "once" };
  const SENT = ["name", "group", "kind", ...Object.keys(KINDS), "timezone", "start_at", "end_at", "times", "catch_up", "grace"];
  let timer;
  let asked = "";

  async function ask() {
    const query = new URLSearchParams([["id", preview.dataset.id], ...SENT.map((name) => [name, form.elements[name].value])]).toString();
    if (query === asked) return;
    asked = query;
    const answer = await fetch(`${preview.dataset.url}?${query}`)
      .then((response) => response.json())
      .catch(() => ({ error: "The server cannot be reached for a preview." }));
    if (query !== asked) return;
    preview.hidden = false;
    preview.classList.toggle("pl-bad", "error" in answer);
    preview.querySelector("strong").textContent = answer.error ?? answer.words;
    const items = (answer.firings ?? []).map((text) => Object.assign(document.createElement("li"), { textContent: text }));
    preview.querySelector("ol").replaceChildren(...items);
  }

  function update() {
    const kind = form.elements.kind.value;
    for (const [name, its] of Object.entries(KINDS)) form.querySelector(`.field-${name}`).hidden = its !== kind;
    form.querySelector(".field-timezone").hidden = !kind;
    clearTimeout(timer);
    timer = setTimeout(ask, 150);
  }

  form.querySelector(".pl-trigger").append(preview);
  form.addEventListener("input", update);
  update();
}
