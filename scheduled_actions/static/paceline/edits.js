// Asks before a button above an instance's form, such as Run now, leaves the page with its edits unsaved.
"use strict";
{
  const form = document.getElementById("actioninstance_form");
  const values = () => new URLSearchParams(new FormData(form)).toString();
  const saved = values();
  const isEdited = () => form.toggleAttribute("data-edited", values() !== saved);

  form.addEventListener("input", isEdited);
  document.getElementById("pl-live")?.closest("form").addEventListener("submit", (event) => {
    const question = `Your edits are not saved. “${event.submitter.textContent}” goes by what is saved, and drops them. Go on?`;
    if (isEdited() && !confirm(question)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  });
}
