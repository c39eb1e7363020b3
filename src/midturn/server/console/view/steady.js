// A button that cannot be undone works only once it has stood still long enough to be seen.
// Otherwise the second click of a double click lands on whatever has moved under the pointer.

const STEADY_MS = 700;

/** @type {WeakMap<Element, { place: string, timer: number }>} */
const seen = new WeakMap();

/**
 * Its place in the layout. The reader's own scrolling does not change that.
 * @param {Element | null} element
 * @returns {string}
 */
const placeOf = (element) =>
  element instanceof HTMLElement
    ? `${element.offsetLeft},${element.offsetTop} ${placeOf(element.offsetParent)}`
    : "";

/** Call it after each drawing. */
export function watchSteady() {
  for (const button of document.querySelectorAll("button.steady")) {
    const [place, was] = [placeOf(button), seen.get(button)];
    if (was?.place === place) continue;
    clearTimeout(was?.timer);
    button.ariaDisabled = "true";
    seen.set(button, {
      place,
      timer: setTimeout(() => (button.ariaDisabled = "false"), STEADY_MS),
    });
  }
}

/** @param {MouseEvent} click */
export function isDeliberate({ detail, currentTarget }) {
  watchSteady();
  return detail <= 1 && currentTarget instanceof Element && currentTarget.ariaDisabled === "false";
}
