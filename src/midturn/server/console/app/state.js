// The one state. Modules in app/ change it and call `changed`; those in view/ draw it.

import { emptyLog } from "../model/log.js";

/** @type {State} */
export const state = {
  link: { startedAt: Date.now(), skew: 0 },
  desks: new Map(),
  filter: { text: "", needy: false },
  attempts: new Map(),
};

export const changes = new EventTarget();

export const changed = () => void changes.dispatchEvent(new Event("change"));

/** The time on the gateway's clock, which deadlines are set by. */
export const now = () => Date.now() + state.link.skew;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @returns {Draft} */
export const emptyDraft = () => ({ text: "", files: [], problems: [] });

/** @param {string} name */
export function deskNamed(name) {
  const desk = state.desks.get(name) ?? { name, log: emptyLog(), draft: emptyDraft(), outbox: [] };
  state.desks.set(name, desk);
  return desk;
}

/** @param {string} name */
export const cardOf = (name) => state.floor?.desks.find((card) => card.desk === name);

/**
 * The desk that has this name in any case, if there is one.
 * @param {string} name
 */
export const spelledLike = (name) =>
  state.floor?.desks.find(({ desk }) => desk.toLowerCase() === name.toLowerCase())?.desk;

/** @param {Desk} desk */
export const rightsOn = (desk) => cardOf(desk.name)?.rights ?? desk.rights;

/**
 * Until the gateway has said, nothing is held back: a halt must not wait for that.
 * @param {Desk} desk
 * @param {Right} right
 */
export const may = (desk, right) => rightsOn(desk)?.includes(right) ?? true;

/** @param {Desk} desk @param {string} sender Whose message it is. */
export const mayChange = (desk, sender) =>
  may(desk, "control") || (sender === state.me?.name && may(desk, "send"));

/** @param {Desk} desk */
export const isMissing = (desk) =>
  (desk.overview?.seq === 0 && !desk.log.events.length && !desk.isNew) ||
  desk.failure?.code === "invalid_input" ||
  desk.failure?.code === "not_found";

/** @param {string} name */
export const addressOf = (name) => `#${new URLSearchParams({ desk: name })}`;
