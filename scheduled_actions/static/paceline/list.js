// Closes a list's open filter as a menu closes, and labels its cells for the cards of a narrow screen.
"use strict";
{
  const openFilter = () => document.querySelector(".pl-filters details[open]");

  addEventListener("keydown", (event) => {
    const filter = openFilter();
    if (event.key !== "Escape" || !filter) return;
    filter.open = false;
    filter.querySelector("summary").focus();
  });
  for (const name of ["click", "focusin"]) {
    addEventListener(name, (event) => {
      const filter = openFilter();
      if (filter && !filter.contains(event.target)) filter.open = false;
    });
  }

  const headings = document.querySelectorAll("#result_list thead th");
  for (const cell of document.querySelectorAll("#result_list tbody td")) {
    cell.dataset.label = headings[cell.cellIndex].textContent.trim();
  }
}
