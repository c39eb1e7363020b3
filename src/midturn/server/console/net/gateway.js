// Requests to the gateway. Each has a deadline, and a failure says whether anything can have changed.

import { parse } from "../model/json.js";

/** The gateway's root, wherever a proxy or a host has put it. */
const ROOT = new URL("../", import.meta.url);
const ANSWER_MS = 5000;
/** A body gets as long as it would take on a slow phone. */
const BYTES_PER_MS = 50;

export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} [status]
   * @param {string} [code] Only the gateway gives one.
   */
  constructor(message, status = 0, code = "") {
    super(message);
    this.status = status;
    this.code = code;
    /** The request certainly changed nothing. A proxy's 502 or a timeout proves no such thing. */
    this.refused = status >= 400 && status < 500 && status !== 408;
  }

  /** @param {unknown} error */
  static of = (error) =>
    error instanceof Failure ? error : new Failure("The gateway did not answer.");

  /** @param {Response} response */
  static async from(response) {
    const { status } = response;
    const problem = await response.json().catch(() => null);
    if (problem?.code && problem.detail) {
      const detail = problem.detail.replace(/^(attachments|desk): (?=['"])/, ""); // it goes on to name it
      return new Failure(detail, status, problem.code);
    }
    const what = status === 413 ? "refused it as too large" : "answered in its place";
    return new Failure(`A server in front of the gateway ${what} (HTTP ${status}).`, status);
  }
}

/**
 * A URL under the gateway's root. Each value in the template is escaped.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const url = (parts, ...values) =>
  new URL(String.raw(parts, ...values.map(encodeURIComponent)), ROOT);

/**
 * How the gateway knows a URL, behind any prefix.
 * @param {URL} address
 */
export const pathOf = (address) => address.pathname.slice(ROOT.pathname.length - 1);

/**
 * @param {string} token Empty where the host signs people in with cookies.
 * @returns {Record<string, string>}
 */
export const credentials = (token) =>
  token
    ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` }
    : {};

/**
 * @param {string} token
 * @param {string} method
 * @param {URL} address
 * @param {{ body?: unknown, signal?: AbortSignal, priority?: RequestPriority, patience?: number }}
 *   [options]
 * @returns {Promise<any>} The answer's JSON.
 * @throws {Failure}
 */
export async function request(
  token,
  method,
  address,
  { body, signal, priority, patience = ANSWER_MS } = {},
) {
  const json = body === undefined ? undefined : JSON.stringify(body);
  const deadline = AbortSignal.timeout(Math.round(patience + (json?.length ?? 0) / BYTES_PER_MS));
  try {
    const response = await fetch(address, {
      method,
      body: json,
      headers: { ...credentials(token), ...(json && { "Content-Type": "application/json" }) },
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      priority: priority ?? (method === "GET" ? "low" : "high"), // a halt goes ahead of other tabs' reads
      cache: "no-store", // or tabs that ask for one URL take turns
      redirect: "error", // a proxy's sign-in page is not a success
    });
    if (!response.ok) throw await Failure.from(response);
    return response.status === 204 ? undefined : parse(await response.text());
  } catch (error) {
    throw Failure.of(error);
  }
}
