// Views describe the page, and `patch` makes it so. An element whose place or key is unchanged is
// kept, with its focus and its selection. Text is only ever set as text.

/**
 * @typedef {{ tag: string, props: Props, children: Child[] | (() => Child[]) }} View
 * @typedef {View | string | false | null | undefined | 0 | Children} Child
 * @typedef {Child[]} Children
 * @typedef {Special & Record<string, any>} Props Attributes, `on…` listeners, and those below.
 *
 * @typedef {object} Special
 * @property {string | number} [key] Identifies it among its siblings. By default its place does.
 * @property {string} [html] Its content, already made safe.
 * @property {string} [value]
 * @property {string} [stamp] While this is unchanged, `lazy` does not build the children again.
 * @property {(element: any) => unknown} [mounted] Called once it is in the page.
 */

/** @type {WeakMap<Node, { view: View, key: string }>} */
const drawn = new WeakMap();
const SPECIAL = new Set(["key", "stamp", "mounted"]);

/** Tells when a listener has run. The page must be redrawn before the next key is pressed. */
export const input = new EventTarget();

/**
 * @param {string} tag With classes, such as "p.quiet".
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  const [name = "", ...classes] = tag.split(".");
  const className = [...classes, props.class ?? ""].join(" ").trim() || undefined;
  return { tag: name, props: { ...props, class: className }, children };
}

/** @param {string} tag @param {Props} props @param {() => Child[]} build @returns {View} */
export const lazy = (tag, props, build) => ({ ...h(tag, props), children: build });

/** @param {Element} parent @param {Child[]} children */
export function patch(parent, children) {
  const wanted = new Map(keyed(children, ""));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const was = drawn.get(node);
    if (was && wanted.get(was.key)?.tag === was.view.tag) kept.set(was.key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const node = kept.get(key) ?? (view.tag ? document.createElement(view.tag) : new Text());
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    const before = drawn.get(node)?.view.props;
    drawn.set(node, { key, view });
    if (node instanceof HTMLElement) update(node, before, view);
    else if (before?.value !== view.props.value) node.nodeValue = view.props.value ?? "";
  }
}

/** @param {Child[]} children @param {string} path @returns {[string, View][]} */
function keyed(children, path) {
  return children.flatMap((child, index) => {
    const place = `${path}/${index}`;
    if (Array.isArray(child)) return keyed(child, place);
    if (!child) return [];
    if (typeof child === "string")
      return [[place, { tag: "", props: { value: child }, children: [] }]];
    return [[child.props.key === undefined ? place : `${path}:${child.props.key}`, child]];
  });
}

/** @param {HTMLElement} element @param {Props | undefined} before @param {View} view */
function update(element, before, { props, children }) {
  for (const name in { ...before, ...props }) {
    const value = props[name];
    if (name === "value" && "value" in element) {
      if (element.value !== value) element.value = value;
    } else if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (value === before?.[name] || SPECIAL.has(name)) continue;
    else if (name === "html") element.innerHTML = value ?? "";
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  const unchanged = props.stamp !== undefined && props.stamp === before?.stamp;
  if (props.html === undefined && !unchanged)
    patch(element, Array.isArray(children) ? children : children());
  if (!before) props.mounted?.(element);
}

/** @this {HTMLElement} @param {Event} event */
function dispatch(event) {
  if (event.type === "submit") event.preventDefault();
  drawn.get(this)?.view.props[`on${event.type}`]?.(event);
  input.dispatchEvent(new Event("handled"));
}
