// What a reload must not lose: the token, drafts, and messages that were on their way.
// It is kept for this tab only. The bytes of files are too large for that, so only their names are.

import { deskNamed, state } from "./state.js";

const prefix = `midturn ${location.pathname} `;

/** @param {string} name @param {string} value */
function keep(name, value) {
  try {
    sessionStorage.setItem(prefix + name, value);
  } catch {
    sessionStorage.removeItem(prefix + name); // it is full, and an older draft would mislead
  }
}

export const savedToken = () => sessionStorage.getItem(`${prefix}token`) ?? "";

/** @param {string} token */
export const saveToken = (token) => keep("token", token);

/** @param {Attached[]} files */
const names = (files) => files.map((file) => file.name);

/** @param {string[]} lost */
export const lostFiles = (lost) =>
  lost.map((name) => `“${name}” was lost in the reload. Attach it again.`);

const unsent = () =>
  [...state.desks.values()].map(({ name, draft, outbox }) => ({
    name,
    draft: { ...draft, files: [], problems: lostFiles(names(draft.files)) },
    outbox: outbox
      .filter((letter) => letter.phase !== "stored" && !letter.dismissed)
      .map((letter) => ({ ...letter, files: [], lost: letter.lost ?? names(letter.files) })),
  }));

export const saveUnsent = () => keep("unsent", JSON.stringify(unsent()));

export function restoreUnsent() {
  /** @type {ReturnType<typeof unsent>} */
  const saved = JSON.parse(sessionStorage.getItem(`${prefix}unsent`) ?? "[]");
  for (const { name, draft, outbox } of saved) {
    for (const letter of outbox.filter(({ phase }) => phase === "sending")) {
      Object.assign(letter, {
        phase: "unconfirmed",
        inDoubt: true,
        detail: "The page was reloaded before the answer came.",
      });
    }
    Object.assign(deskNamed(name), { draft, outbox });
  }
}
