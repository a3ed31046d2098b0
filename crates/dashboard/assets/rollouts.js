// Staged rollouts, those that need somebody first.

import { link } from './address.js';
import { badge, element, find, setChildren, setText } from './dom.js';
import { compare } from './fleet.js';
import { whyEmpty } from './notices.js';
import { abridged, prose } from './prose.js';

/** @import { Entry, Fleet } from './fleet.js' */
/** @import { Phase, Rollout, Stage, Tone } from './types.js' */

const SHOWN = 20;

/** @type {Record<Phase, {rank: number, tone: Tone, label: string}>} */
const PHASES = {
  Halted: { rank: 0, tone: 'bad', label: 'Halted' },
  RolledBack: { rank: 1, tone: 'bad', label: 'Rolled back' },
  AwaitingApproval: { rank: 2, tone: 'warn', label: 'Needs approval' },
  Paused: { rank: 3, tone: 'warn', label: 'Paused' },
  Progressing: { rank: 4, tone: 'info', label: 'Rolling out' },
  Complete: { rank: 5, tone: 'good', label: 'Complete' },
};

/** @type {Record<Stage['state'], {tone: Tone, label: string}>} */
const STAGES = {
  passed: { tone: 'good', label: 'passed' },
  current: { tone: 'info', label: 'current' },
  failed: { tone: 'bad', label: 'failed' },
  ahead: { tone: 'idle', label: 'to come' },
};

/** @param {Rollout} rollout */
export function phaseBadge({ phase }) {
  return badge(PHASES[phase].tone, PHASES[phase].label);
}

/** @param {Stage} stage */
function step({ name, state, clusters }) {
  const { tone, label } = STAGES[state];
  const members = abridged(clusters.map(([cluster, revision]) => `${cluster}\u00a0r${revision}`));
  return element('li', `${tone} ${state}`, element('strong', '', name), ` ${label}`, element('p', 'quiet', members || 'no cluster'));
}

/**
 * @param {Rollout} rollout
 * @returns {HTMLElement[]}
 */
export function progress({ phase, message, stages }) {
  if (phase === 'Complete') return [];
  return [element('ol', 'stages', ...stages.map(step)), element('p', '', ...prose(message))];
}

/**
 * @param {Entry} entry
 * @param {Rollout} rollout
 */
function card({ id }, rollout) {
  return element(
    'li',
    'card',
    element('div', 'title', element('h3', '', link('link', { open: id }, rollout.name)), phaseBadge(rollout)),
    element('p', 'quiet', [rollout.kind, rollout.namespace, `revision ${rollout.revision}`].filter(Boolean).join(' · ')),
    ...progress(rollout),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Entry[]} entries The workloads that pass the filter.
 */
export function showRollouts(fleet, entries) {
  // A release has one card, which opens its first workload.
  /** @type {Set<Rollout>} */
  const seen = new Set();
  const staged = entries.flatMap((entry) => {
    const rollout = fleet.rolloutOf(entry);
    if (!rollout || seen.has(rollout)) return [];
    seen.add(rollout);
    return [{ entry, rollout, rank: PHASES[rollout.phase].rank }];
  });
  staged.sort((a, b) => a.rank - b.rank || compare(a.entry.template, b.entry.template));
  const open = staged.filter(({ rollout }) => rollout.phase !== 'Complete').length;
  setText(find('rollout-count', HTMLElement), staged.length > 0 ? `${open} of ${staged.length} unfinished` : '');

  const cards = staged.slice(0, SHOWN).map(({ entry, rollout }) => card(entry, rollout));
  const none = fleet.rollouts.size > 0 ? 'No rollout matches.' : 'No RolloutPolicy selects a workload.';
  if (staged.length === 0) cards.push(element('li', 'card empty', whyEmpty(fleet.access.rollouts, 'rollouts', none)));
  if (staged.length > SHOWN) cards.push(element('li', 'quiet', `${staged.length - SHOWN} more. Filter to find them.`));
  setChildren(find('rollouts', HTMLElement), cards);
}
