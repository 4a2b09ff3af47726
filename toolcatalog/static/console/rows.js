// Adds and removes the rows of a formset.

for (const table of document.querySelectorAll("[data-rows]")) {
  const total = table.querySelector("[name$=TOTAL_FORMS]");
  const body = table.querySelector("tbody");

  table.querySelector("[data-add]").addEventListener("click", () => {
    const blank = table.querySelector("template").innerHTML;
    body.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", total.value++));
    body.lastElementChild.querySelector("input").focus();
  });

  body.addEventListener("change", ({ target }) => {
    if (target.name.endsWith("DELETE")) target.closest("tr").hidden = true;
  });
}

// The form is long, so a mistake may be out of sight.
document.querySelector("fieldset .errorlist")?.scrollIntoView({ block: "center" });
