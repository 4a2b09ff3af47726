// Lights up a tool, and all that goes with it.

const graphs = document.querySelector(".graphs");

function light(id) {
  for (const element of graphs.querySelectorAll(".lit")) element.classList.remove("lit");
  const drawing = graphs.querySelector(`[data-tool="${id}"]`)?.closest("svg");
  const reached = new Set(drawing ? [id] : []);
  for (const tool of reached) {
    drawing.querySelector(`[data-tool="${tool}"]`).classList.add("lit");
    for (const edge of drawing.querySelectorAll(`[data-from="${tool}"]`)) {
      edge.classList.add("lit");
      reached.add(edge.dataset.to);
    }
  }
}

for (const type of ["pointerover", "pointerleave", "focusin"]) {
  graphs.addEventListener(type, ({ target }) => {
    light(target.closest("[data-tool]")?.dataset.tool ?? graphs.dataset.focus);
  });
}
light(graphs.dataset.focus);
