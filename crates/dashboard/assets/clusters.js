// A card for each cluster, with its health and capacity.

import { address, link } from './address.js';
import { badge, counted, element, find, setChildren, setText } from './dom.js';
import { compare } from './fleet.js';
import { whyEmpty } from './notices.js';
import { prose } from './prose.js';

/** @import { Fleet } from './fleet.js' */
/** @import { Cluster, Tone, Usage } from './types.js' */

const AMOUNT = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
/** A meter changes colour when this share is requested. */
const NEARLY_FULL = 0.85;
/** A fleet of more clusters than this shows only its first few cards until asked. */
const MOST_UNFOLDED = 6;
const FOLDED = 4;

/** @type {Map<string, string>} */
const EFFECTS = new Map([
  ['NoSchedule', 'Takes no new workloads unless they tolerate'],
  ['PreferNoSchedule', 'Is avoided by workloads unless they tolerate'],
  ['NoExecute', 'Evicts workloads unless they tolerate'],
]);

/**
 * The first that applies is a cluster's state, and cards are in this order.
 * @type {{tone: Tone, label: string, applies: (cluster: Cluster) => boolean}[]}
 */
const EXCEPTIONS = [
  { tone: 'bad', label: 'Not ready', applies: ({ ready }) => ready === false },
  { tone: 'warn', label: 'Leaving', applies: ({ leaving }) => leaving },
  { tone: 'warn', label: 'Draining', applies: ({ draining }) => draining },
  { tone: 'warn', label: 'Evicting', applies: ({ taints }) => taints.some(({ effect }) => effect === 'NoExecute') },
  { tone: 'warn', label: 'Cordoned', applies: ({ cordoned }) => cordoned },
  { tone: 'idle', label: 'Joining', applies: ({ ready }) => ready === null },
];

/**
 * @param {string} label
 * @param {Usage} usage
 * @param {number} scale
 * @param {string} unit
 */
function gauge(label, { requested, allocatable }, scale, unit) {
  const meter = element('meter', '');
  Object.assign(meter, { high: NEARLY_FULL, value: allocatable > 0 ? requested / allocatable : 0 });
  meter.ariaLabel = `${label} requested`;
  const figures = `${AMOUNT.format(requested / scale)} / ${AMOUNT.format(allocatable / scale)}${unit}`;
  return [element('span', 'quiet', label), meter, element('span', 'figure', figures)];
}

/**
 * @param {Cluster} cluster
 * @param {Fleet} fleet
 */
function closure({ name, draining, cordoned }, fleet) {
  const reopening = `Reopen it with \`flotilla uncordon ${name}\`.`;
  if (!draining) return cordoned && `It takes no new workloads. ${reopening}`;
  if (fleet.access.workloads?.state !== 'live') return reopening;
  const here = fleet.entries.flatMap(({ workload }) => workload.copies.filter(({ cluster }) => cluster === name));
  const going = here.filter(({ marks }) => marks?.some((mark) => mark !== 'drifted')).length;
  return `${counted(going, 'workload')} still to move, ${here.length - going} staying${fleet.namespace ? ', in this namespace' : ''}. ${reopening}`;
}

/**
 * @param {Cluster} cluster
 * @param {Fleet} fleet
 */
function card(cluster, fleet) {
  const exceptions = EXCEPTIONS.filter(({ applies }) => applies(cluster));
  // A drain implies a cordon, but an outage implies neither.
  const badges = exceptions.slice(0, cluster.ready === false ? 2 : 1).map(({ tone, label }) => badge(tone, label));
  const name = element('h3', '', link('link plain', { cluster: cluster.name, page: '', clusters: '' }, cluster.name));
  const closed = closure(cluster, fleet);
  const nodes = `${cluster.readyNodes}/${cluster.nodes} ${cluster.simulated ? 'simulated ' : ''}nodes`;
  const gauges = [
    ...gauge('CPU', cluster.cpu, 1000, ''),
    ...gauge('Memory', cluster.memory, 2 ** 30, ' GiB'),
    ...gauge('Pods', cluster.pods, 1, ''),
  ];
  return element(
    'li',
    'card',
    element('div', 'title', name, element('div', 'chips', ...(badges.length > 0 ? badges : [badge('good', 'Ready')]))),
    element('p', 'quiet', [cluster.version, cluster.mode, nodes].filter(Boolean).join(' · ')),
    element('div', 'gauges', ...gauges),
    cluster.problem && element('p', 'bad', ...prose(cluster.problem)),
    closed && element('p', '', ...prose(closed)),
    cluster.heldRemovals && element('p', 'held', `Removals held by the deletion brake: ${cluster.heldRemovals}`),
    ...cluster.taints.map(({ name, effect }) => element('p', 'warn', ...prose(`${EFFECTS.get(effect) ?? 'Is tainted'} \`${name}\`.`))),
  );
}

/** @param {Cluster} cluster */
function rank(cluster) {
  const index = EXCEPTIONS.findIndex(({ applies }) => applies(cluster));
  return index < 0 ? EXCEPTIONS.length : index;
}

/** @param {Cluster[]} clusters */
function tally(clusters) {
  const ranks = clusters.map(rank);
  const counts = [...EXCEPTIONS.map(({ label }) => label), 'Ready'].map((label, index) => {
    const count = ranks.filter((rank) => rank === index).length;
    return count > 0 && `${count} ${label.toLowerCase()}`;
  });
  return counts.filter(Boolean).join(' · ');
}

/** @param {Fleet} fleet */
export function showClusters(fleet) {
  const clusters = [...fleet.clusters.values()].sort((a, b) => rank(a) - rank(b) || compare(a.name, b.name));
  setText(find('cluster-count', HTMLElement), tally(clusters));
  const isMany = clusters.length > MOST_UNFOLDED;
  const isFolded = isMany && address().clusters !== 'all';
  const toggle = link('link', { clusters: isFolded ? 'all' : '' }, isFolded ? `Show all ${clusters.length}` : 'Show fewer');
  setChildren(find('fold', HTMLElement), isMany ? [toggle] : []);
  const cards = (isFolded ? clusters.slice(0, FOLDED) : clusters).map((cluster) => card(cluster, fleet));
  const why = whyEmpty(fleet.access.clusters, 'clusters', 'No cluster has joined. Add one with `flotilla join`.');
  setChildren(find('clusters', HTMLElement), cards.length > 0 ? cards : [element('li', 'card empty', element('p', '', ...prose(why)))]);
}
