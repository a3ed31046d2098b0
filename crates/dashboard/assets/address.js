// The page's address, which is the only record of what the user has chosen to see.

import { element } from './dom.js';

/** @import { Child } from './dom.js' */

/**
 * Each is empty unless the user has chosen it.
 * @typedef {object} Address
 * @property {string} q The words in the filter.
 * @property {string} show The name of a view, such as `failing`.
 * @property {string} cluster Only the workloads that have a copy there.
 * @property {string} cause Only the workloads that have this problem.
 * @property {string} page Counted from 1.
 * @property {string} clusters `all`, to unfold a large fleet's cards.
 * @property {string} open The workload whose explanation is open.
 */

/** @type {Address} */
export const EVERYTHING = { q: '', show: '', cluster: '', cause: '', page: '', clusters: '', open: '' };

let onChange = () => {};

/** @returns {Address} */
export function address() {
  return { ...EVERYTHING, ...Object.fromEntries(new URLSearchParams(location.search)) };
}

/** @param {Partial<Address>} changes */
function href(changes) {
  const chosen = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  // A slash needs no escape in a query, and a workload's name reads better with it.
  return chosen.length > 0 ? `/?${new URLSearchParams(chosen)}`.replaceAll('%2F', '/') : '/';
}

/**
 * @param {string} target
 * @param {string} [gesture]
 */
function visit(target, gesture) {
  if (target === location.pathname + location.search) return;
  if (gesture && history.state === gesture) history.replaceState(gesture, '', target);
  else history.pushState(gesture, '', target);
  onChange();
}

/**
 * @param {Partial<Address>} changes
 * @param {string} [gesture] Back undoes a run of changes of one gesture, such as typing, in one step.
 */
export function go(changes, gesture) {
  visit(href(changes), gesture);
}

/**
 * A link to the present view with these changes.
 * @param {string} classes
 * @param {Partial<Address>} changes
 * @param {...Child} children
 */
export function link(classes, changes, ...children) {
  const made = element('a', classes, ...children);
  made.href = href(changes);
  made.dataset.key = linkKey(changes);
  return made;
}

/**
 * Tells a link from its neighbours, however the rest of the address changes.
 * @param {Partial<Address>} changes
 */
export function linkKey(changes) {
  return Object.entries(changes).join();
}

/** @param {() => void} redraw */
export function watchAddress(redraw) {
  onChange = redraw;
  addEventListener('popstate', redraw);
  document.addEventListener('click', (event) => {
    const target = event.target instanceof Element ? event.target.closest('a')?.getAttribute('href') : null;
    // With a modifier, the browser opens a tab or a window.
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    visit(target);
  });
}
