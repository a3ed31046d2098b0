// What is broken, grouped by cause, above everything else.

import { EVERYTHING, link } from './address.js';
import { badge, counted, element, find, setChildren } from './dom.js';
import { compare } from './fleet.js';
import { abridged, prose } from './prose.js';

/** @import { Child } from './dom.js' */
/** @import { Entry, Fleet } from './fleet.js' */
/** @import { Problem } from './types.js' */

/** The causes share this many lines, though each has at least one. */
const LINES = 5;

/**
 * @param {Problem} problem
 * @returns {Child[]}
 */
export function describe({ message, clusters, pods }) {
  const place = `On ${abridged(clusters)}${pods > 0 ? ` (${counted(pods, 'pod')})` : ''}: `;
  return [clusters.length > 0 && element('span', 'quiet', place), ...prose(message)];
}

/**
 * @param {string} title
 * @param {Child} extent
 * @param {HTMLElement[]} lines
 */
function group(title, extent, lines) {
  return element('li', '', element('div', 'heading', badge('bad', title), extent), element('div', '', ...lines));
}

/** @param {Fleet} fleet */
function outage(fleet) {
  const down = [...fleet.clusters.values()].filter(({ ready }) => ready === false).sort((a, b) => compare(a.name, b.name));
  const [first, ...others] = down;
  if (!first) return [];
  const name = link('link', { ...EVERYTHING, cluster: first.name }, first.name);
  const rest = others.length > 0 && element('span', 'quiet', ` Also down: ${abridged(others.map(({ name }) => name))}.`);
  const affected = fleet.entries.filter(({ workload }) => workload.problems.some(({ kind }) => kind === 'ClusterDown'));
  const extent = affected.length > 0 && link('link', { ...EVERYTHING, cause: 'ClusterDown' }, counted(affected.length, 'workload'));
  return [group(`${counted(down.length, 'cluster')} not ready`, extent, [element('p', '', name, element('span', 'cause', ...prose(first.problem ?? ''), rest))])];
}

/** @param {Fleet} fleet */
function failuresByKind(fleet) {
  /** @type {Map<string, {title: string, problems: Map<Entry, Problem>}>} */
  const kinds = new Map();
  for (const entry of fleet.entries) {
    for (const problem of entry.workload.problems.filter(({ severity }) => severity === 'failing')) {
      const kind = kinds.get(problem.kind) ?? { title: problem.title, problems: new Map() };
      if (!kind.problems.has(entry)) kind.problems.set(entry, problem);
      kinds.set(problem.kind, kind);
    }
  }
  return [...kinds].sort(([, a], [, b]) => b.problems.size - a.problems.size || compare(a.title, b.title));
}

/** @param {[Entry, Problem]} example */
function line([{ id, workload }, problem]) {
  const name = workload.namespace ? `${workload.namespace}/${workload.name}` : workload.name;
  return element('p', '', link('link', { open: id }, name), element('span', 'cause', ...describe(problem)));
}

/** @param {Fleet} fleet */
export function showAttention(fleet) {
  const kinds = failuresByKind(fleet);
  const share = Math.max(Math.floor(LINES / (kinds.length + 1)), 1);
  const groups = [
    ...outage(fleet),
    ...kinds.map(([cause, { title, problems }]) => {
      const extent = problems.size > 1 && link('link', { ...EVERYTHING, cause }, counted(problems.size, 'workload'));
      return group(title, extent, [...problems].slice(0, share).map(line));
    }),
  ];
  find('attention-section', HTMLElement).hidden = groups.length === 0;
  setChildren(find('attention', HTMLElement), groups);
}
