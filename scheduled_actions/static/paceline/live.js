// Keeps #pl-live up to date for as long as it holds an element with data-refresh (milliseconds).
"use strict";
{
  const live = document.getElementById("pl-live");
  let pressed = false;
  addEventListener("pointerdown", () => (pressed = true));
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (pressed = false));

  // Replacing a part would lose a click that has begun, or the text that is being copied from it.
  const inUse = (part) => pressed || (!getSelection().isCollapsed && getSelection().containsNode(part, true));

  function replace(part, fresh) {
    const scrolled = [...part.querySelectorAll("pre, .pl-table")].map((box) => ({
      left: box.scrollLeft,
      top: box.matches(".pl-section-log pre") && box.scrollHeight - box.scrollTop - box.clientHeight < 8 ? 1e9 : box.scrollTop,
    }));
    part.replaceWith(fresh);
    fresh.querySelectorAll("pre, .pl-table").forEach((box, index) => box.scrollTo(scrolled[index] ?? {}));
  }

  function show(html) {
    const template = document.createElement("template");
    template.innerHTML = html;
    const parts = [...live.children];
    const fresh = [...template.content.children];
    fresh.forEach((part, index) => {
      if (!parts[index]) live.append(part);
      else if (!parts[index].isEqualNode(part)) replace(parts[index], part);
    });
    parts.slice(fresh.length).forEach((part) => part.remove());
  }

  async function refresh() {
    if (!document.hidden) {
      try {
        const response = await fetch(location.href, {
          headers: { "Paceline-Live": "1" },
          signal: AbortSignal.timeout(15000),
        });
        if (response.redirected) return location.reload(); // The session has ended.
        if (!response.ok) throw new Error(response.statusText);
        const html = await response.text();
        if (!inUse(live)) show(html);
        document.getElementById("pl-offline").hidden = true;
      } catch {
        document.getElementById("pl-offline").hidden = false;
      }
    }
    plan();
  }

  function plan() {
    const delay = live?.querySelector("[data-refresh]")?.dataset.refresh;
    if (delay) setTimeout(refresh, Number(delay));
  }

  live?.querySelector(".pl-section-log pre")?.scrollTo({ top: 1e9 });
  plan();
}
