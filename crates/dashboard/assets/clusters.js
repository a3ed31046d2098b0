// A card for each cluster, with its health and capacity.

import { badge, element, find, setChildren, setText } from './dom.js';
import { compare } from './fleet.js';
import { whyEmpty } from './notices.js';

/** @import { Fleet } from './fleet.js' */
/** @import { Cluster, Usage } from './types.js' */

const AMOUNT = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
/** A meter changes colour when this share is requested. */
const NEARLY_FULL = 0.85;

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

/** @param {Cluster} cluster */
function health({ ready, leaving }) {
  if (leaving) return badge('warn', 'Leaving');
  if (ready === null) return badge('idle', 'Joining');
  return ready ? badge('good', 'Ready') : badge('bad', 'Not ready');
}

/** @param {Cluster} cluster */
function card(cluster) {
  const nodes = `${cluster.readyNodes}/${cluster.nodes} ${cluster.simulated ? 'simulated ' : ''}nodes`;
  const gauges = [
    ...gauge('CPU', cluster.cpu, 1000, ''),
    ...gauge('Memory', cluster.memory, 2 ** 30, ' GiB'),
    ...gauge('Pods', cluster.pods, 1, ''),
  ];
  return element(
    'li',
    'card',
    element('div', 'title', element('h3', '', cluster.name), health(cluster)),
    element('p', 'quiet', [cluster.version, cluster.mode, nodes].filter(Boolean).join(' · ')),
    element('div', 'gauges', ...gauges),
    cluster.problem && element('p', 'bad', cluster.problem),
    cluster.heldRemovals && element('p', 'held', `Removals held by the deletion brake: ${cluster.heldRemovals}`),
    ...cluster.taints.map((taint) => element('p', 'warn', `Tainted ${taint}`)),
  );
}

/** @param {Fleet} fleet */
export function showClusters(fleet) {
  // Those that are down come first, since a large fleet's cards scroll.
  const clusters = [...fleet.clusters.values()].sort(
    (a, b) => Number(b.ready === false) - Number(a.ready === false) || compare(a.name, b.name),
  );
  const ready = clusters.filter((cluster) => cluster.ready).length;
  setText(find('cluster-count', HTMLElement), clusters.length > 0 ? `${ready} of ${clusters.length} ready` : '');
  const why = whyEmpty(fleet.access.clusters, 'clusters', 'No cluster has joined. Add one with “flotilla join”.');
  setChildren(find('clusters', HTMLElement), clusters.length > 0 ? clusters.map(card) : [element('li', 'card empty', why)]);
}
