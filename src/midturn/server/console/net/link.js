// A tab's end of the shared event stream.

/** The worker speaks at least every 6 s, if only to say that the gateway does not. */
const DEAD_MS = 10_000;

export class Link {
  /** @type {string[]} */
  #desks = [];
  #watchdog = 0;
  #token;
  #hear;
  #port;

  /** @param {string} token @param {(news: News) => void} hear */
  constructor(token, hear) {
    this.#token = token;
    this.#hear = hear;
    this.#port = this.#open();
  }

  /** @param {string[]} desks Those whose events this tab wants. */
  follow(desks) {
    this.#port.postMessage((this.#desks = desks));
  }

  close() {
    clearTimeout(this.#watchdog);
    this.#port.onmessage = null;
    this.#port.postMessage(null);
  }

  #open() {
    const script = new URL("worker.js", import.meta.url);
    const options = /** @type {const} */ ({ type: "module", name: this.#token });
    // Older Android browsers have no shared workers. There each tab has a stream of its own.
    const port =
      "SharedWorker" in globalThis
        ? new SharedWorker(script, options).port
        : new Worker(script, options);
    port.onmessage = (/** @type {MessageEvent<News>} */ { data: news }) => {
      this.#expectNews();
      if (news.type === "heartbeat" || news.type === "lost") this.follow(this.#desks);
      this.#hear(news);
    };
    this.#expectNews();
    return port;
  }

  /** A worker can be killed, or fail to load. */
  #expectNews() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => {
      this.close();
      this.#hear({ type: "lost", status: 0, message: "The gateway did not answer." });
      this.#port = this.#open();
      this.follow(this.#desks);
    }, DEAD_MS);
  }
}
