// The socket to one conversation. It opens when first needed, and reopens when it drops.

const RETRY_MS = { first: 500, longest: 10_000 };

export class Line {
  #socket = null;
  #retryMs = RETRY_MS.first;

  constructor(slug, conversation, onEvent, onDrop) {
    Object.assign(this, { slug, conversation, onEvent, onDrop, ready: false });
  }

  open() {
    if (this.#socket) return;
    const url = new URL(`/ws/chat/${this.slug}/`, location.href.replace(/^http/, "ws"));
    if (this.conversation) url.searchParams.set("conversation", this.conversation);
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => this.#dropped();
  }

  send(frame) {
    if (this.ready) this.#socket.send(JSON.stringify(frame));
    else this.open();
  }

  #receive(event) {
    if (event.type === "ready") {
      this.ready = true;
      this.conversation = event.conversation;
      this.#retryMs = RETRY_MS.first;
    }
    this.onEvent(event);
  }

  #dropped() {
    this.ready = false;
    this.#socket = null;
    setTimeout(() => this.open(), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 2, RETRY_MS.longest);
    this.onDrop();
  }
}
