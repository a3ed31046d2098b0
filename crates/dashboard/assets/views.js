// Which workloads an address stands for.

/** @import { Address } from './address.js' */
/** @import { Entry, Fleet } from './fleet.js' */

/** @typedef {{label: string, includes: (entry: Entry, fleet: Fleet) => boolean}} View */

const QUOTED_LETTERS = 20;

/**
 * By the name in the address. They overlap: a workload can be failing, not ready and held at once.
 * @type {[string, View][]}
 */
const NAMED_VIEWS = [
  ['', { label: 'All', includes: () => true }],
  ['failing', { label: 'Failing', includes: ({ workload }) => workload.failing }],
  ['not-ready', { label: 'Not ready', includes: ({ workload }) => !workload.ready }],
  ['held', { label: 'Held', includes: ({ marks }) => marks.has('held') }],
  ['moving', { label: 'Moving', includes: ({ marks }) => marks.has('queued') || marks.has('leaving') }],
  ['drifted', { label: 'Drifted', includes: ({ marks }) => marks.has('drifted') }],
  ['rollout', { label: 'In rollout', includes: (entry, fleet) => fleet.unfinishedRollout(entry) !== undefined }],
];
export const VIEWS = new Map(NAMED_VIEWS);

/**
 * The workloads that pass the filter, whatever their view.
 * @param {Fleet} fleet
 * @param {Address} address
 */
export function filtered(fleet, { q, cluster, cause }) {
  const wanted = q.toLowerCase().split(/\s+/).filter(Boolean);
  return fleet.entries.filter(
    ({ words, workload }) =>
      wanted.every((word) => words.includes(word)) &&
      (!cluster || workload.copies.some((copy) => copy.cluster === cluster)) &&
      (!cause || workload.problems.some((problem) => problem.kind === cause)),
  );
}

/**
 * Counted from 1. Undefined if the address has something else.
 * @param {Address} address
 */
export function pageNumber({ page }) {
  return /^([1-9]\d*)?$/.test(page) ? Number(page || 1) : undefined;
}

/**
 * Any site can make up an address, so it gets no room for a message of its own.
 * @param {string} text
 */
function quoted(text) {
  return `“${text.slice(0, QUOTED_LETTERS)}${text.length > QUOTED_LETTERS ? '…' : ''}”`;
}

/**
 * What an address asks for that cannot be.
 * @param {Address} address
 */
export function mistakes(address) {
  const names = [...VIEWS.keys()].filter(Boolean).join(', ');
  return [
    !VIEWS.has(address.show) && `There is no view ${quoted(address.show)}, so all workloads are shown. The views are ${names}.`,
    !pageNumber(address) && `${quoted(address.page)} is not a page number, so the first page is shown.`,
  ].filter((mistake) => mistake !== false);
}
