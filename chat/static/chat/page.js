// Ties the composer and the transcript to the conversation's socket.

import { Line } from "./line.js";
import { TurnView } from "./turn.js";

const [chat, scroller, earlier, live, composer, message, send, stop, problem] = [
  "chat", "scroller", "earlier", "live", "composer", "message", "send", "stop", "problem",
].map((id) => document.getElementById(id));
const { slug, conversation } = chat.dataset;
const NEAR_THE_END_PX = 80;
const LOOK_AGAIN_MS = 2000;

// The turn that is running, and our own message until the server is seen to have taken it.
let turn = null;
let unconfirmed = null;
// Whether Stop was pressed while the socket was down.
let stopWanted = false;

const handlers = {
  ready({ conversation, running }) {
    history.replaceState(null, "", `?conversation=${conversation}`);
    problem.textContent = "";
    turn?.element.remove();
    show(running && new TurnView(live, running.text));
    if (turn) turn.element.dataset.id = running.turn;
    if (turn && stopWanted) line.send({ type: "stop" });
    stopWanted = false;
    if (unconfirmed && !turn) ask(unconfirmed); // its id keeps it from starting a second turn
    else if (running?.text === unconfirmed?.text) unconfirmed = null;
    else giveBack();
    loadEarlier(conversation);
  },
  "turn.start"({ text }) {
    giveBack();
    turn?.element.remove();
    show(new TurnView(live, text));
  },
  text: ({ delta }) => turn?.write(delta),
  "tool.start": (call) => turn?.showCall(call),
  "tool.end": (call) => turn?.showCall(call),
  "turn.end"(event) {
    turn?.end(event.turn, event.status);
    show(null);
  },
  error({ code, message: words }) {
    if (code !== "duplicate") problem.textContent = words;
    withdraw(code !== "duplicate");
  },
};

const line = new Line(slug, conversation, receive, dropped);

function receive(event) {
  if (!["ready", "error", "turn.start"].includes(event.type)) unconfirmed = null;
  following(() => handlers[event.type]?.(event));
}

async function dropped() {
  problem.textContent = "The connection was lost. Reconnecting…";
  const page = await fetch(location.href, { method: "HEAD" }).catch(() => null);
  if (page?.redirected || page?.status === 404) {
    problem.textContent = "This chat is no longer open to you. Reload the page to sign in again.";
    withdraw();
  }
}

function ask(frame) {
  unconfirmed = frame;
  show(new TurnView(live, frame.text));
  line.send(frame);
}

// Puts a message that started no turn back in the box, so that nothing typed is lost.
function giveBack() {
  if (unconfirmed) message.value = `${unconfirmed.text}\n${message.value}`.trim();
  unconfirmed = null;
}

// Takes our message off the page, if the server has not begun to answer it.
function withdraw(keepText = true) {
  if (!unconfirmed) return;
  if (keepText) giveBack();
  unconfirmed = null;
  turn?.element.remove();
  show(null);
}

function show(running) {
  turn = running;
  send.hidden = Boolean(turn);
  stop.hidden = !turn;
}

async function loadEarlier(conversation) {
  const { turns } = await (await fetch(`/chat/${slug}/${conversation}/`)).json();
  // A turn that runs, but not on this socket, lost its server and will soon be marked interrupted.
  const orphaned = turns.some(({ status }) => status === "running") && !turn;
  if (orphaned) setTimeout(() => loadEarlier(conversation), LOOK_AGAIN_MS);
  following(() => {
    earlier.replaceChildren();
    for (const { id, question, answer, status, calls } of turns) {
      if (id === turn?.element.dataset.id || (status === "running" && turn)) continue;
      live.querySelector(`[data-id="${id}"]`)?.remove();
      const view = new TurnView(earlier, question);
      calls.forEach((facts, call) => view.showCall({ call, ...facts }));
      view.write(answer);
      view.end(id, status);
    }
  });
}

// Keeps the end in view through a change, unless the reader has scrolled away from it.
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END_PX;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = message.value.trim().toWellFormed();
  if (!text || turn) return;
  message.value = problem.textContent = "";
  ask({ type: "message", id: crypto.getRandomValues(new Uint32Array(3)).join("-"), text });
  scroller.scrollTop = scroller.scrollHeight;
});

message.addEventListener("keydown", (event) => {
  // An Enter that confirms a Chinese or Japanese word is not ours.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  composer.requestSubmit();
});

stop.addEventListener("click", () => {
  line.send({ type: "stop" });
  stopWanted = !line.ready;
  if (stopWanted) withdraw();
});

if (conversation) line.open();
