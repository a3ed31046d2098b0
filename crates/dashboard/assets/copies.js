// The signs that stand for a copy, and their legend.

import { element, find, setChildren } from './dom.js';
import { compare } from './fleet.js';

/** @import { Fleet } from './fleet.js' */
/** @import { Copy, Mark, Tone } from './types.js' */
/** @typedef {{tone: Tone, sign: string, label: string}} Sign */

/** A row that has no column for each cluster names this many of its copies. */
const NAMED = 4;

/** @type {Record<Copy['state'] | 'unknown', Sign>} */
const STATES = {
  ready: { tone: 'good', sign: '✓', label: 'ready' },
  pending: { tone: 'warn', sign: '…', label: 'not ready' },
  failed: { tone: 'bad', sign: '✕', label: 'failing' },
  unknown: { tone: 'idle', sign: '?', label: 'cluster not ready' },
};

/** @type {Record<Mark, Sign>} */
const MARKS = {
  drifted: { tone: 'warn', sign: '≠', label: 'drifted' },
  queued: { tone: 'info', sign: '⇥', label: 'waiting to move' },
  leaving: { tone: 'idle', sign: '→', label: 'leaving' },
  held: { tone: 'held', sign: 'held', label: 'removal held' },
};

/** @type {Tone[]} */
const WORST_FIRST = ['bad', 'held', 'warn', 'idle', 'info', 'good'];

/**
 * @param {Copy} copy
 * @param {Fleet} fleet
 */
function appearance(copy, fleet) {
  const state = STATES[fleet.isDown(copy.cluster) ? 'unknown' : copy.state];
  const marks = (copy.marks ?? []).map((mark) => MARKS[mark]);
  // Green is only for a copy that is well and stays as it is.
  return { state, marks, tone: state === STATES.ready ? (marks[0] ?? state).tone : state.tone };
}

/**
 * @param {Copy} copy
 * @param {Fleet} fleet
 * @param {string} [name]
 */
export function chip(copy, fleet, name) {
  const { state, marks, tone } = appearance(copy, fleet);
  const count = copy.replicas?.join('/');
  const signs = [state.sign, count, ...marks.map((mark) => mark.sign)].filter(Boolean).join(' ');
  const made = element('span', `chip ${tone}`, name && `${name} `, element('span', 'signs', signs));
  const labels = [state.label, count && `${count} replicas`, ...marks.map((mark) => mark.label)];
  made.role = 'img';
  made.title = `${copy.cluster}: ${labels.filter(Boolean).join(', ')}`;
  return made;
}

/**
 * Chips that name their clusters, the worst first, and a count of the rest.
 * @param {Copy[]} copies
 * @param {Fleet} fleet
 * @param {string} chosen The cluster that the user asks about, which is never among the rest.
 */
export function namedChips(copies, fleet, chosen) {
  const ranked = copies.map((copy) => ({ copy, ...appearance(copy, fleet) }));
  /** @param {typeof ranked[number]} one */
  const rank = ({ copy, tone }) => (copy.cluster === chosen ? -1 : WORST_FIRST.indexOf(tone));
  ranked.sort((a, b) => rank(a) - rank(b) || compare(a.copy.cluster, b.copy.cluster));
  const rest = ranked.slice(NAMED);
  const ready = rest.filter(({ state }) => state === STATES.ready).length;
  return element(
    'div',
    'chips',
    ...ranked.slice(0, NAMED).map(({ copy }) => chip(copy, fleet, copy.cluster)),
    rest.length > 0 && element('span', 'quiet', `and ${rest.length} more, ${ready === rest.length ? 'all' : ready} ready`),
  );
}

export function showLegend() {
  const signs = [...Object.values(STATES), ...Object.values(MARKS), { tone: 'idle', sign: '1/2', label: 'replicas ready' }];
  const items = signs.map(({ tone, sign, label }) => element('li', '', element('span', `chip ${tone}`, sign), ` ${label}`));
  setChildren(find('legend', HTMLElement), items);
}
