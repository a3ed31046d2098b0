// Building the page. Text enters it only through `textContent`.

/** @import { Tone } from './types.js' */
/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) {
    if (typeof child === 'string') made.appendChild(new Text()).textContent = child;
    else if (child) made.appendChild(child);
  }
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return found;
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return element('span', `badge ${tone}`, text);
}

/**
 * Leaves equal text alone, so that a screen reader does not announce it again.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Gives `parent` these children. It keeps those that it has already, and with them the user's
 * selection. If the focused link is replaced, its successor gets the focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  children.forEach((child, index) => {
    const present = parent.children[index];
    if (!present) parent.appendChild(child);
    else if (!present.isEqualNode(child)) present.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
  if (focused instanceof HTMLAnchorElement && !focused.isConnected) focusLink(parent, focused.dataset.key);
}

/**
 * Focuses the link in `parent` that has this key, or else the first.
 * @param {Element} parent
 * @param {string | undefined} key
 */
export function focusLink(parent, key) {
  const links = [...parent.querySelectorAll('a')];
  (links.find((link) => link.dataset.key === key) ?? links[0])?.focus({ preventScroll: true });
}

/**
 * Waits this long, and then until the tab is in view.
 * @param {number} milliseconds
 */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), milliseconds));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}
