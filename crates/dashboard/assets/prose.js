// Wording for the page: commands as code, times in the reader's zone, and long lists cut short.

import { element } from './dom.js';

/** A span in backticks, or a time as RFC 3339 or Go writes it. */
const SPECIAL = /(`[^`\n]+`|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| \+0000 UTC))/;
/** A list names this many, and counts the rest. */
const NAMED = 3;
const LOCAL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {string} text */
function special(text) {
  if (text.startsWith('`')) return element('code', '', text.slice(1, -1));
  const time = new Date(text.replace(' +0000 UTC', 'Z').replace(' ', 'T'));
  if (Number.isNaN(time.getTime())) return text;
  return Object.assign(element('time', '', LOCAL_TIME.format(time)), { dateTime: time.toISOString() });
}

/**
 * @param {string} message
 * @returns {(Node | string)[]}
 */
export function prose(message) {
  return message.split(SPECIAL).map((part, index) => (index % 2 === 1 ? special(part) : part));
}

/** @param {string[]} names */
export function abridged(names) {
  const more = names.length - NAMED;
  return names.slice(0, NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
