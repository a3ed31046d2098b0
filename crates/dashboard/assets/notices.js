// Saying when the page cannot be believed, and why a part of it is empty.

import { address } from './address.js';
import { counted, element, find, setChildren, setText } from './dom.js';
import { prose } from './prose.js';
import { mistakes } from './views.js';

/** @import { Fleet } from './fleet.js' */
/** @import { Access, Link, Tone } from './types.js' */
/** @typedef {{tone: Tone, label: string, advice?: string}} Connection */

/**
 * @param {Fleet} fleet
 * @param {Link} link
 * @returns {Connection}
 */
function connection(fleet, link) {
  /** @param {Access['state']} state */
  const any = (state) => Object.values(fleet.access).find((access) => access.state === state);
  if (link === 'refused') {
    const advice = 'Open the whole link that `flotilla dashboard` printed. Each run prints a new one. This tab then goes on by itself.';
    return { tone: 'bad', label: 'Link needed', advice };
  }
  if (link === 'lost') {
    const advice =
      '`flotilla dashboard` does not answer here, so this is the last that was seen. ' +
      'If you have started it again, open the new link that it printed. ' +
      "To keep this view, give it this page's address: `flotilla dashboard 'ADDRESS'`.";
    return { tone: 'bad', label: 'Disconnected', advice };
  }
  if (any('unreachable')) {
    const advice = `This is the last that was seen. Trying again. The cause: ${any('unreachable')?.cause}`;
    return { tone: 'bad', label: 'Hub unreachable', advice };
  }
  if (any('unauthorized')) {
    const advice = 'The hub does not accept your credentials. Renew them, and run `flotilla dashboard` again.';
    return { tone: 'bad', label: 'Not signed in', advice };
  }
  if (fleet.access.workloads?.state === 'missing') {
    const advice = 'This API server is not a hub. Check `--kubeconfig`, or run `flotilla init` first.';
    return { tone: 'bad', label: 'Not a hub', advice };
  }
  if (any('stale')) return { tone: 'bad', label: 'Stale', advice: any('stale')?.cause };
  const isLive = link === 'open' && !fleet.isLoading();
  return isLive ? { tone: 'good', label: 'Live' } : { tone: 'idle', label: 'Loading' };
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {string} text
 */
function notice(tone, title, text) {
  return element('p', `notice ${tone}`, element('strong', '', `${title}. `), ...prose(text));
}

/**
 * @param {Fleet} fleet
 * @param {Link} link
 */
export function showNotices(fleet, link) {
  const { tone, label, advice } = connection(fleet, link);
  const status = find('connection', HTMLElement);
  status.className = `badge ${tone}`;
  setText(status, label);
  setText(find('hub', HTMLElement), fleet.namespace ? `${fleet.hub} · namespace ${fleet.namespace}` : fleet.hub);
  const main = find('main', HTMLElement);
  main.classList.toggle('stale', advice !== undefined);
  main.hidden = link === 'refused' && fleet.hub === '';

  const notices = advice ? [notice(tone, label, advice)] : [];
  notices.push(...mistakes(address()).map((mistake) => notice('warn', 'Check the address', mistake)));
  const copies = fleet.entries.filter(({ marks }) => marks.has('held')).flatMap(({ workload }) => workload.copies);
  const held = copies.filter((copy) => copy.marks?.includes('held')).length;
  if (held > 0) {
    const remedy = 'Run `flotilla approve` to go ahead, or revert the change.';
    notices.push(notice('held', `The deletion brake holds ${counted(held, 'removal')}`, remedy));
  }
  if (fleet.access.clusterWorkloads?.state === 'forbidden' && fleet.access.workloads?.state === 'live') {
    notices.push(notice('idle', 'Cluster-scoped workloads are left out', 'You may not list ClusterResourceBindings.'));
  }
  setChildren(find('notices', HTMLElement), notices);
}

/**
 * Why a list has nothing in it.
 * @param {Access | undefined} access
 * @param {string} things
 * @param {string} whenNone
 */
export function whyEmpty(access, things, whenNone) {
  switch (access?.state) {
    case 'live':
      return whenNone;
    case 'forbidden':
      return `You may not see ${things}.`;
    case 'missing':
      return `This server has no ${things}.`;
    case 'unreachable':
    case 'unauthorized':
      return `The ${things} could not be read.`;
    default:
      return `Loading ${things}…`;
  }
}
