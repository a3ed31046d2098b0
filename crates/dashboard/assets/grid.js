// Workloads by cluster, a page at a time.

import { address, go, link } from './address.js';
import { describe } from './attention.js';
import { chip, namedChips } from './copies.js';
import { badge, element, find, setChildren, setText } from './dom.js';
import { compare } from './fleet.js';
import { whyEmpty } from './notices.js';
import { prose } from './prose.js';
import { phaseBadge } from './rollouts.js';
import { VIEWS, filtered, pageNumber } from './views.js';

/** @import { Address } from './address.js' */
/** @import { Entry, Fleet } from './fleet.js' */

const PAGE_ROWS = 50;
/** As in the style sheet. */
const CLUSTER_COLUMN_PX = 96;
/** What the columns of names and states need together. */
const OTHER_COLUMNS_PX = 400;
/** Below this the style sheet stacks each row, and hides the columns' titles. */
const PHONE_PX = 640;

const filter = find('filter', HTMLInputElement);
const scroller = find('scroller', HTMLElement);
const grid = find('grid', HTMLElement);
const rows = find('rows', HTMLElement);
const previous = find('previous', HTMLButtonElement);
const next = find('next', HTMLButtonElement);
let pages = { shown: 1, last: 1 };
let shownLimits = '';

/** @param {Entry} entry */
function heading({ id, workload: { name, kind, namespace, policy, dependency, ready, problems } }) {
  const facts = [kind, namespace, policy ? `policy ${policy}` : dependency ? 'dependency' : 'no policy'];
  // The badges say the rest.
  const problem = problems.find(({ severity, kind }) => severity === 'failing' || kind === 'Moving' || (!ready && severity === 'waiting'));
  const made = element(
    'th',
    '',
    link('link', { open: id }, name),
    ' ',
    element('span', 'quiet facts', facts.filter(Boolean).join(' · ')),
    problem && element('p', 'cause', ...describe(problem)),
  );
  return Object.assign(made, { scope: 'row' });
}

/**
 * @param {Entry} entry
 * @param {Fleet} fleet
 */
function standing(entry, fleet) {
  const { marks, workload } = entry;
  const rollout = fleet.unfinishedRollout(entry);
  const badges = [
    workload.failing && badge('bad', 'Failing'),
    !workload.failing && !workload.ready && badge('warn', 'Not ready'),
    !workload.failing && workload.ready && !rollout && badge('good', 'Ready'),
    marks.has('held') && badge('held', 'Held'),
    rollout && phaseBadge(rollout),
    marks.has('drifted') && badge('warn', 'Drifted'),
  ];
  return element('td', '', element('div', 'chips', ...badges));
}

/**
 * @param {Entry} entry
 * @param {string[] | undefined} columns
 * @param {Fleet} fleet
 */
function cells({ workload: { copies } }, columns, fleet) {
  if (!columns) return [element('td', '', namedChips(copies, fleet, address().cluster))];
  return columns.map((cluster) => {
    const copy = copies.find((copy) => copy.cluster === cluster);
    return element('td', 'copy', copy && chip(copy, fleet));
  });
}

/**
 * The clusters, if there is room for a column each.
 * @param {Entry[]} shown
 * @param {Fleet} fleet
 */
function clusterColumns(shown, fleet) {
  // Somebody who may not list clusters still sees those that their workloads are on.
  const inUse = shown.flatMap(({ workload }) => workload.copies.map((copy) => copy.cluster));
  const clusters = new Set([...fleet.clusters.keys(), ...inUse]);
  const needed = Math.max(OTHER_COLUMNS_PX + clusters.size * CLUSTER_COLUMN_PX, PHONE_PX);
  return needed <= scroller.offsetWidth ? [...clusters].sort(compare) : undefined;
}

/**
 * @param {string} classes
 * @param {string} title
 */
function column(classes, title) {
  return Object.assign(element('th', classes, title), { scope: 'col' });
}

/**
 * @param {Entry[]} found
 * @param {Fleet} fleet
 * @param {Address} address
 */
function showToolbar(found, fleet, { q, show, cluster, cause }) {
  if (filter.value !== q) filter.value = q;
  const views = [...VIEWS].map(([name, { label, includes }]) => {
    const count = found.filter((entry) => includes(entry, fleet)).length;
    const made = link('view', { show: name, page: '' }, `${label} `, element('span', 'figure', count.toLocaleString('en')));
    made.ariaCurrent = String(name === (VIEWS.has(show) ? show : ''));
    return made;
  });
  setChildren(find('states', HTMLElement), views);

  const title = found[0]?.workload.problems.find(({ kind }) => kind === cause)?.title ?? cause;
  const limits = [
    cluster && link('limit', { cluster: '', page: '' }, `On ${cluster} ×`),
    cause && link('limit', { cause: '', page: '' }, `${title} ×`),
  ].filter((limit) => limit !== '');
  for (const limit of limits) limit.title = 'Remove this filter';
  setChildren(find('limits', HTMLElement), limits);
}

/** @param {number} total */
function showPager(total) {
  find('pager', HTMLElement).hidden = pages.last === 1;
  const range = [(pages.shown - 1) * PAGE_ROWS + 1, Math.min(pages.shown * PAGE_ROWS, total), total];
  const [first, last, all] = range.map((count) => count.toLocaleString('en'));
  setText(find('range', HTMLElement), `${first}–${last} of ${all}`);
  // Not `disabled`, which would take the focus away on reaching the end.
  previous.ariaDisabled = String(pages.shown === 1);
  next.ariaDisabled = String(pages.shown === pages.last);
}

/** @param {Fleet} fleet */
function whyNoRows(fleet) {
  if (fleet.entries.length > 0) return 'No workload matches.';
  const access = fleet.access.workloads;
  const why = whyEmpty(access, 'workloads', 'No policy has claimed anything here yet.');
  if (access?.state !== 'forbidden') return why;
  return `${why}${fleet.namespace ? '' : ' Try `flotilla dashboard -n NAMESPACE`.'}\n${access.cause}`;
}

/**
 * @param {Fleet} fleet
 * @returns {Entry[]} The workloads that pass the filter, on every page.
 */
export function showGrid(fleet) {
  const wanted = address();
  const found = filtered(fleet, wanted);
  showToolbar(found, fleet, wanted);
  const view = VIEWS.get(wanted.show);
  const listed = view ? found.filter((entry) => view.includes(entry, fleet)) : found;
  const last = Math.max(Math.ceil(listed.length / PAGE_ROWS), 1);
  pages = { shown: Math.min(pageNumber(wanted) ?? 1, last), last };
  const shown = listed.slice((pages.shown - 1) * PAGE_ROWS, pages.shown * PAGE_ROWS);

  const columns = clusterColumns(shown, fleet);
  const places = columns?.map((name) => column('copy', name)) ?? [column('copies', 'Clusters')];
  setChildren(find('columns', HTMLElement), [column('', 'Workload'), column('standing', 'State'), ...places]);
  setChildren(rows, shown.map((entry) => element('tr', '', heading(entry), standing(entry, fleet), ...cells(entry, columns, fleet))));

  grid.hidden = find('legend', HTMLElement).hidden = shown.length === 0;
  const why = shown.length === 0 ? [element('p', 'empty', ...prose(whyNoRows(fleet)))] : [];
  setChildren(find('no-workloads', HTMLElement), why);
  showPager(listed.length);
  // The links that set these lie above the grid, which may be out of sight.
  const limits = wanted.cluster + wanted.cause;
  if (limits && limits !== shownLimits) find('workloads-section', HTMLElement).scrollIntoView({ block: 'nearest' });
  shownLimits = limits;
  return listed;
}

/** @param {number} step */
function turn(step) {
  const page = pages.shown + step;
  if (page < 1 || page > pages.last) return;
  go({ page: page === 1 ? '' : String(page) });
  scroller.scrollTop = 0;
}

export function startGrid() {
  filter.addEventListener('input', () => {
    go({ q: filter.value, page: '' }, 'typing');
    scroller.scrollTop = 0;
  });
  find('states', HTMLElement).addEventListener('click', () => (scroller.scrollTop = 0));
  previous.addEventListener('click', () => turn(-1));
  next.addEventListener('click', () => turn(1));
  document.addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const stops = [filter, ...rows.querySelectorAll('a')];
    const at = stops.findIndex((stop) => stop === event.target);
    if (event.key === '/' && at !== 0) filter.focus();
    else if (event.key === 'ArrowDown' && at >= 0) stops[at + 1]?.focus();
    else if (event.key === 'ArrowUp' && at > 0) stops[at - 1]?.focus();
    else if (event.key === 'PageDown' && at > 0) turn(1);
    else if (event.key === 'PageUp' && at > 0) turn(-1);
    else return;
    event.preventDefault();
  });
}
