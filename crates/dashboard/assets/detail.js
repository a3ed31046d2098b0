// One workload's explanation, kept current while it is open.

import { address, go, linkKey } from './address.js';
import { describe } from './attention.js';
import { badge, element, find, focusLink, pause, setChildren, setText } from './dom.js';
import { prose } from './prose.js';
import { phaseBadge, progress } from './rollouts.js';
import { explain } from './server.js';

/** @import { Child } from './dom.js' */
/** @import { Entry, Fleet } from './fleet.js' */
/** @import { ClusterView, CopyView, Explanation, Link, Name, Relation, Rollout } from './types.js' */

/** An explanation takes a dozen requests, so a busy workload's is renewed no more often. */
const SHORTEST_LIFE_MS = 1000;
/** It also rests on policies, which the page does not watch. */
const LONGEST_LIFE_MS = 10_000;

const dialog = find('detail', HTMLDialogElement);
const body = find('explanation', HTMLElement);
/** @type {{id: string, close: () => void} | undefined} */
let shown;

/** @param {Name} name */
function full({ kind, namespace, name }) {
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`;
}

/** @param {CopyView} copy */
function copyBadge({ state, health }) {
  if (state !== 'Applied') return badge(state === 'Failed' ? 'bad' : 'warn', state);
  if (health === 'Unknown') return badge('idle', 'Applied');
  return badge(health === 'Healthy' ? 'good' : 'warn', health);
}

/** @param {ClusterView} view */
function clusterRow({ name, placed, replicas, reason, rejectedBy, copy }) {
  const ready = copy?.state === 'Unknown' ? '?' : (copy?.readyReplicas ?? 0);
  const share = replicas === null ? 'whole' : `${ready}/${replicas}`;
  const why = rejectedBy ? `rejected by ${rejectedBy}: ${reason}` : reason;
  return element(
    'tr',
    placed ? '' : 'quiet',
    Object.assign(element('th', '', name), { scope: 'row' }),
    element('td', 'figure', placed ? share : '–'),
    element('td', '', copy ? copyBadge(copy) : '–'),
    element('td', '', ...prose(why), copy?.message && element('p', copy.state === 'Failed' ? 'bad' : 'warn', ...prose(copy.message))),
  );
}

/**
 * Copies come first, the unwell ones leading.
 * @param {ClusterView[]} clusters
 */
function clusterTable(clusters) {
  /** @param {ClusterView} view */
  const rank = ({ copy }) => (copy ? Number(copy.state === 'Applied' && copy.health === 'Healthy') : 2);
  const rows = clusters.toSorted((a, b) => rank(a) - rank(b)).map(clusterRow);
  const titles = ['Cluster', 'Ready', 'Copy', 'Why'].map((title) => element('th', '', title));
  const head = element('thead', '', element('tr', '', ...titles));
  return element('table', '', head, element('tbody', '', ...rows));
}

/**
 * Nothing, if there are no lines.
 * @param {string} title
 * @param {Child[][]} lines
 */
function list(title, lines, classes = '') {
  const items = lines.map((line) => element('li', '', ...line));
  return items.length > 0 && element('section', '', element('h3', '', title), element('ul', classes, ...items));
}

/**
 * @param {Explanation} explanation
 * @param {Entry} entry
 * @param {Rollout | undefined} rollout
 */
function sections(explanation, entry, rollout) {
  const { summary, policy, strategy, rivals, clusters } = explanation;
  /** @param {Relation} relation */
  const related = ({ object, state }) => prose(`${full(object)}: ${state}`);
  const policies = [
    ...(policy ? [`${full(policy)} claims it${strategy ? `: ${strategy}` : ''}`] : []),
    ...rivals.map((rival) => `${full(rival.policy)} does not: ${rival.reason}`),
  ];
  // They quote a manifest's values, which must stay exactly as they are.
  const overrides = clusters.flatMap(({ name, overrides }) =>
    overrides.map((rule) => [`${name}: ${full(rule.policy)}: ${rule.changes.join('; ')}`]),
  );
  // An explanation plans afresh, so it can find this before the hub does.
  const isKnown = entry.workload.problems.some(({ kind }) => kind === 'NotPlanned');
  const unplanned = explanation.problems.filter(({ reason }) => reason === 'PlanFailed' && !isKnown);
  const revision = rollout && element('h3', '', `Revision ${rollout.revision} `, phaseBadge(rollout));
  return [
    element('p', 'summary', ...prose(summary)),
    list('Cannot be planned', unplanned.map(({ message }) => prose(message)), 'notice bad'),
    list('What to do', explanation.nextSteps.map(prose)),
    clusters.length > 0 && element('section', '', element('h3', '', 'Clusters'), clusterTable(clusters)),
    rollout && element('section', '', revision, ...progress(rollout)),
    list('Policies', policies.map(prose)),
    list('Overrides', overrides),
    list('Dependencies', explanation.dependencies.map(related)),
    list('Needed by', explanation.requiredBy.map(related)),
    list('Notes', explanation.notes.map(prose)),
  ].filter((part) => part instanceof HTMLElement);
}

/**
 * They are the row's own, so they show at once, and also to those who may not read the template.
 * @param {Entry | undefined} entry
 */
function showProblems(entry) {
  const problems = entry?.workload.problems ?? [];
  const lines = problems.map((problem) => [element('strong', '', `${problem.title}. `), ...describe(problem)]);
  const section = list('Needs attention', lines, `notice ${entry?.workload.failing ? 'bad' : 'warn'}`);
  setChildren(find('problems', HTMLElement), section ? [section] : []);
}

/**
 * @param {string} id
 * @param {Fleet} fleet
 * @param {AbortSignal} signal
 */
async function keepExplaining(id, fleet, signal) {
  /** @type {unknown[]} */
  let basis = [];
  let renewAt = 0;
  while (!signal.aborted) {
    const entry = fleet.workloads.get(id);
    const rollout = entry && fleet.rolloutOf(entry);
    const latest = [entry, rollout];
    if (!entry) {
      setChildren(body, [element('p', 'notice idle', 'It has been deleted, or is not among those that this dashboard shows.')]);
    } else if (latest.some((part, index) => part !== basis[index]) || Date.now() >= renewAt) {
      [basis, renewAt] = [latest, Date.now() + LONGEST_LIFE_MS];
      const parts = await explain(id, signal).then(
        (explanation) => sections(explanation, entry, rollout),
        (/** @type {Error} */ error) => [element('p', 'notice bad', ...prose(`No explanation: ${error.message}`))],
      );
      if (!signal.aborted) setChildren(body, parts);
    }
    await pause(SHORTEST_LIFE_MS);
  }
}

/**
 * @param {string} id
 * @param {Fleet} fleet
 */
function open(id, fleet) {
  const opener = document.activeElement?.closest('tbody, ul');
  const explaining = new AbortController();
  setChildren(body, [element('p', 'quiet', 'Loading…')]);
  dialog.showModal();
  keepExplaining(id, fleet, explaining.signal);
  const close = () => {
    explaining.abort();
    dialog.close();
    // The browser returns the focus to the very link, which an update may have replaced.
    if (opener) focusLink(opener, linkKey({ open: id }));
  };
  return { id, close };
}

/**
 * Opens or closes the panel, as the address asks.
 * @param {Fleet} fleet
 * @param {Link} link
 */
export function showDetail(fleet, link) {
  const wanted = address().open;
  const entry = fleet.workloads.get(wanted);
  // The panel would hide the notice that says what to do, or call a workload gone that is yet to load.
  const isShowable = link === 'open' && (entry || !fleet.isLoading());
  const id = isShowable ? wanted : '';
  if (id !== (shown?.id ?? '')) {
    shown?.close();
    shown = id ? open(id, fleet) : undefined;
  }
  const title = entry ? full(entry.workload) : 'No such workload';
  setText(find('detail-title', HTMLElement), title);
  document.title = id ? `${title} · Flotilla` : 'Flotilla';
  showProblems(entry);
}

dialog.addEventListener('close', () => {
  // The user has closed it, and not the address.
  if (shown && !dialog.open) go({ open: '' });
});

dialog.addEventListener('click', ({ target }) => {
  // The sheet fills the dialog, so this is the backdrop.
  if (target === dialog) dialog.close();
});
