// The agent's words as HTML. The gateway renders them, with no raw HTML and no images.

import { url } from "../net/gateway.js";
import { ask } from "./asking.js";
import { changed, sleep } from "./state.js";

/** What the gateway takes in one request. Longer text is shown as it was written. */
const MAX_CHARACTERS = 50_000;
const MAX_TEXTS = 200;
const RETRY_MS = 2000;

/** @type {Map<string, { text: string, html: string }>} */
const rendered = new Map();
/** @type {Map<string, string>} */
const wanted = new Map();
let busy = false;

/**
 * The HTML of a block of text, or undefined until it has come. While the block grows, that of a
 * moment ago will do.
 * @param {string} id
 * @param {string} text
 */
export function htmlOf(id, text) {
  if (text.length > MAX_CHARACTERS) return undefined;
  const known = rendered.get(id);
  if (known?.text !== text) {
    wanted.set(id, text);
    if (!busy) render();
  }
  return known?.html;
}

async function render() {
  busy = true;
  await null; // the rest of this drawing adds its texts
  while (wanted.size) {
    let room = MAX_CHARACTERS;
    const batch = [...wanted]
      .reverse()
      .filter(([, text]) => (room -= text.length) >= 0)
      .slice(0, MAX_TEXTS);
    const started = Date.now();
    /** @type {string[] | undefined} */
    const html = await ask("POST", url`markdown`, {
      body: { texts: batch.map(([, text]) => text) },
      priority: "low",
    }).catch(() => undefined);
    batch.forEach(([id, text], index) => {
      rendered.delete(id); // after a failure, the whole text as written is better than a part
      if (html) rendered.set(id, { text, html: html[index] ?? "" });
      if (!html || wanted.get(id) === text) wanted.delete(id);
    });
    changed();
    await sleep(html ? 80 + (Date.now() - started) : RETRY_MS);
  }
  busy = false;
}
