// JSON as a broker wrote it. An order id can have more digits than a JavaScript number holds.

/** A number with the digits that it was written with. */
class Digits {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** @typedef {(key: string, value: unknown, context?: { source?: string }) => unknown} Reviver */

/** @type {Reviver} */
const wholeIntegers = (_, value, { source = "" } = {}) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
    ? BigInt(source)
    : value;

/** @type {Reviver} */
const asWritten = (_, value, { source } = {}) =>
  typeof value === "number" && source ? new Digits(source) : value;

/**
 * What the gateway sent.
 * @param {string} text
 * @returns {any}
 */
export const parse = (text) =>
  JSON.parse(text, /\d{16}[,}\]]/.test(text) ? wholeIntegers : undefined);

/** @param {unknown} value @returns {value is Json} */
const isObject = (value) =>
  value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;

/** @param {unknown} value @returns {string} */
export function toText(value) {
  if (value instanceof Digits) return value.text;
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(toText).join(", ")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, inner]) => `${JSON.stringify(key)}: ${toText(inner)}`)
    .join(", ")}}`;
}

/** @param {string} text @returns {unknown} Undefined if it is not JSON. */
function read(text) {
  try {
    return JSON.parse(text, asWritten);
  } catch {
    return undefined;
  }
}

/**
 * An object's names and values as text. A string has quotes only where it could be taken for more
 * or less than it is.
 * @param {Json} object
 * @returns {[string, string][]}
 */
export function fields(object) {
  return Object.entries(object).map(([name, value]) => {
    const plain =
      typeof value === "string" && value && value === value.trim() && read(value) === undefined;
    return [name, plain ? value : toText(value)];
  });
}

/**
 * A tool's result: its fields if it is a JSON object, or else its text.
 * @param {string} result
 */
export function resultOf(result) {
  const value = read(result);
  return isObject(value) && Object.keys(value).length ? fields(value) : result;
}
