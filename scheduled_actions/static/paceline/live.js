// Keeps #pl-live up to date for as long as it holds an element with data-refresh (milliseconds).
// It changes only the nodes that differ, so the focus, the selection and scroll positions stay as they are.
"use strict";
{
  const live = document.getElementById("pl-live");
  const LOG = ".pl-section-log pre";
  let pressed = false; // A change would lose a click that has begun.
  let outdated = false; // Some text was left as it is, because it is selected.
  addEventListener("pointerdown", () => (pressed = true));
  for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, () => (pressed = false));

  // Nodes with equal keys stand for the same thing. So a focused Disable never turns into Enable.
  function keyOf(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
    const named = node.matches("tr, li") ? node.querySelector("a, time") : node;
    const name = ["href", "formaction", "datetime"].map((each) => named?.getAttribute(each)).find(Boolean);
    return `${node.nodeName} ${name ?? node.querySelector(":scope > dt, section:scope > h2")?.firstChild?.textContent ?? ""}`;
  }

  function unlessSelected(node, change) {
    const selection = getSelection();
    if (!selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node)) outdated = true;
    else change();
  }

  function update(node, fresh) {
    if (node.isEqualNode(fresh)) return;
    if (node.nodeType === Node.ELEMENT_NODE) {
      for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
      for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      updateChildren(node, fresh);
    } else if (fresh.data.startsWith(node.data)) node.appendData(fresh.data.slice(node.length));
    else unlessSelected(node, () => (node.data = fresh.data));
  }

  function updateChildren(parent, fresh) {
    const remove = (node) => unlessSelected(node, () => node.remove());
    const rest = [...parent.childNodes].map((node) => ({ node, key: keyOf(node) }));
    for (const child of [...fresh.childNodes]) {
      const key = keyOf(child);
      // Text is looked for only in its own place, or the gap between two elements could stand for any later one.
      const index = (child.nodeType === Node.TEXT_NODE ? rest.slice(0, 1) : rest).findIndex((old) => old.key === key);
      if (index < 0) parent.insertBefore(child, rest[0]?.node ?? null);
      else {
        rest.splice(0, index).forEach((old) => remove(old.node));
        update(rest.shift().node, child);
      }
    }
    rest.forEach((old) => remove(old.node));
  }

  function show(html) {
    const template = Object.assign(document.createElement("template"), { innerHTML: html });
    const focused = live.contains(document.activeElement) && document.activeElement;
    const log = live.querySelector(LOG);
    const followsLog = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
    outdated = false;
    updateChildren(live, template.content);
    document.getElementById("pl-selected").hidden = !outdated;
    if (followsLog && getSelection().isCollapsed) live.querySelector(LOG)?.scrollTo({ top: 1e9 });
    if (focused && !focused.isConnected) {
      // It has moved, as when rows change their order.
      [...live.querySelectorAll("a, button")].find((each) => keyOf(each) === keyOf(focused))?.focus({ preventScroll: true });
    }
  }

  async function refresh() {
    if (!document.hidden) {
      try {
        const response = await fetch(location.href, {
          headers: { "Paceline-Live": "1" },
          signal: AbortSignal.timeout(15000),
        });
        // The session has ended.
        if (response.redirected && !document.querySelector("form[data-edited]")) return location.reload();
        if (response.redirected || !response.ok) throw new Error(response.statusText);
        const html = await response.text();
        if (!pressed) show(html);
        document.getElementById("pl-offline").hidden = true;
      } catch {
        document.getElementById("pl-offline").hidden = false;
      }
    }
    plan();
  }

  function plan() {
    const delay = live?.querySelector("[data-refresh]")?.dataset.refresh ?? (outdated && 1000);
    if (delay) setTimeout(refresh, Number(delay));
  }

  live?.querySelector(LOG)?.scrollTo({ top: 1e9 });
  plan();
}
