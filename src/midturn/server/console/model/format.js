// Names, times and amounts as people read them.

/**
 * Spell out the characters that are invisible, or reorder their neighbours.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(
    /[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu,
    (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`,
  );

/** @param {string} text */
export function quoted(text) {
  const characters = [...text.slice(0, 200)];
  return `“${characters.length > 60 ? `${characters.slice(0, 59).join("")}…` : text}”`;
}

/**
 * The server is half of a tool's name: `paper` and `live` both have an `order`.
 * @param {string} toolName
 */
export function toolOf(toolName) {
  const [, server, tool = visible(toolName)] = /^mcp__(.+?)__(.+)$/s.exec(visible(toolName)) ?? [];
  return { server, tool, label: server ? `${server} · ${tool}` : tool };
}

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} usd */
export const money = (usd) =>
  usd > 0 && usd < 0.005
    ? "< $0.01"
    : usd.toLocaleString("en", { style: "currency", currency: "USD" });

/** @param {number} n */
export function bytes(n) {
  if (n < 1024) return count(n, "byte");
  return n < 2 ** 20 ? `${Math.round(n / 1024)} KiB` : `${Number((n / 2 ** 20).toFixed(1))} MiB`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 0.1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** Shows times in one zone, and always names it. */
export class Clock {
  /** @type {Map<string | undefined, Clock>} */
  static #made = new Map();

  /**
   * @param {string | null} [zone] By default the browser's, which also stands in for one that it
   *   lacks.
   */
  static of(zone) {
    const name = zone ?? undefined;
    try {
      const clock = Clock.#made.get(name) ?? new Clock(name);
      Clock.#made.set(name, clock);
      return clock;
    } catch {
      return new Clock(undefined);
    }
  }

  #time;
  #date;
  #day;
  #wall;

  /** @param {string | undefined} timeZone */
  constructor(timeZone) {
    const format = (/** @type {Intl.DateTimeFormatOptions} */ options, locale = "en-GB") =>
      new Intl.DateTimeFormat(locale, { ...options, timeZone });
    this.#time = format({
      hour: "2-digit",
      minute: "2-digit",
      second: "2-digit",
      timeZoneName: "short",
    });
    this.#date = format({ day: "numeric", month: "short" });
    this.#day = format({ dateStyle: "full" });
    this.#wall = format({ dateStyle: "short", timeStyle: "medium" }, "sv-SE"); // as in ISO 8601
    this.zone = timeZone ?? this.#time.resolvedOptions().timeZone;
  }

  /**
   * "2 Jan 09:15:02 GMT+5:30"
   * @param {number | string} at
   */
  moment = (at) => `${this.#date.format(new Date(at))} ${this.#time.format(new Date(at))}`;

  /**
   * "Saturday, 2 January 2027"
   * @param {number} at
   */
  day = (at) => this.#day.format(at);

  /**
   * The instant at which this zone's clocks show `wall`, as ISO text.
   * @param {string} wall Such as "2027-01-02T09:15".
   */
  instant(wall) {
    const wanted = Date.parse(`${wall}Z`);
    const shown = (/** @type {number} */ at) =>
      Date.parse(`${this.#wall.format(at).replace(" ", "T")}Z`);
    const guess = wanted + (wanted - shown(wanted));
    const at = guess + (wanted - shown(guess));
    if (shown(at) !== wanted)
      throw new Error(`Clocks in ${this.zone} skip ${wall.replace("T", " ")}.`);
    return new Date(at).toISOString();
  }
}
