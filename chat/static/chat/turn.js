// Draws one turn: the question, a chip for each call, and the answer. All of it is set as text.

const CALL_ENDINGS = {
  refused: "declined",
  denied: "not allowed",
  invalid: "not run",
  blocked: "not run",
  rejected: "too busy",
  disabled: "paused",
  timeout: "took too long",
  error: "failed",
  interrupted: "may or may not have gone through",
};
const TURN_ENDINGS = { stopped: "Stopped.", interrupted: "This answer was interrupted." };

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function duration(ms) {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export class TurnView {
  #chips = new Map();

  constructor(parent, question) {
    this.element = add(parent, "article", "turn");
    this.element.dataset.status = "running";
    add(this.element, "p", "question", question);
    this.calls = add(this.element, "ul", "calls");
    this.answer = add(this.element, "p", "answer");
  }

  write(text) {
    this.answer.append(text);
  }

  showCall({ call, tool, status = "running", duration_ms }) {
    const chip = this.#chips.get(call) ?? add(this.calls, "li", "call");
    this.#chips.set(call, chip);
    chip.dataset.status = status;
    chip.textContent = tool.replaceAll(/[_-]/g, " ");
    add(chip, "span", "", status === "ok" ? duration(duration_ms) : (CALL_ENDINGS[status] ?? status));
  }

  end(id, status) {
    Object.assign(this.element.dataset, { id, status });
    if (status in TURN_ENDINGS) add(this.element, "p", "ending", TURN_ENDINGS[status]);
  }
}
