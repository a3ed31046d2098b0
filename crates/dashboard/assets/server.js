// Talking to `flotilla dashboard`.

import { pause } from './dom.js';

/** @import { Explanation, Link, Update } from './types.js' */

const POLL_MS = 400;
const RETRY_MS = 2000;
const PATIENCE_MS = 15_000;
/** A browser's tabs share six connections to one server. Slow explanations must leave some for updates. */
const EXPLANATION_LANES = 4;

/** @type {string | null} The token of the link that opened this tab, until the server has judged it. */
let offered = null;

/** Takes the token out of the address, where it could be seen or shared. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return;
  offered = encodeURIComponent(token);
  history.replaceState(history.state, '', location.pathname + location.search);
}

/**
 * Local storage gives the token to the other tabs of this port, and to no other port or site. Only one
 * that the server accepts is stored, so an old or forged link cannot lock those tabs out.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<Response>}
 */
async function ask(path, signal) {
  const candidate = offered;
  const headers = { authorization: `Bearer ${candidate ?? localStorage.getItem('token')}` };
  const response = await fetch(path, { headers, signal });
  if (candidate === null) return response;
  if (response.ok) localStorage.setItem('token', candidate);
  if (offered === candidate && (response.ok || response.status === 401)) offered = null;
  return response.status === 401 ? ask(path, signal) : response;
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Explanation>}
 */
export async function explain(id, signal) {
  const lane = `explanation ${Math.floor(Math.random() * EXPLANATION_LANES)}`;
  return await navigator.locks.request(lane, { signal }, async () => {
    const response = await ask(`/api/explanations/${encodeURIComponent(id)}`, signal);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  });
}

/**
 * @param {string} path
 * @returns {Promise<Update | Link>}
 */
async function poll(path) {
  try {
    const response = await ask(path, AbortSignal.timeout(PATIENCE_MS));
    if (response.ok) return await response.json();
    return response.status === 401 ? 'refused' : 'lost';
  } catch {
    return 'lost';
  }
}

/**
 * Asks for changes for ever, while the tab is in view.
 * @param {(update: Update) => void} onUpdate
 * @param {(link: Link) => void} onBreak
 */
export async function follow(onUpdate, onBreak) {
  let path = '/api/updates';
  for (;;) {
    const answer = await poll(path);
    if (typeof answer === 'string') {
      onBreak(answer);
    } else {
      path = `/api/updates/${answer.cursor}`;
      onUpdate(answer);
    }
    await pause(typeof answer === 'string' ? RETRY_MS : POLL_MS);
  }
}
