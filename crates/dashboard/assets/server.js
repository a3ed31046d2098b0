// Talking to `flotilla dashboard`.

/** @import { Explanation, Link, Update } from './types.js' */

const RETRY_MS = 2000;
/** The server sends something every five seconds. */
const SILENCE_MS = 15_000;

/** Takes the token out of the address, where it could be seen or shared, and keeps it for this tab. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return;
  sessionStorage.setItem('token', encodeURIComponent(token));
  history.replaceState(null, '', location.pathname);
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
function ask(path, signal) {
  return fetch(path, { headers: { authorization: `Bearer ${sessionStorage.getItem('token')}` }, signal });
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Explanation>}
 */
export async function explain(id, signal) {
  const response = await ask(`/api/explanations/${encodeURIComponent(id)}`, signal);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Follows the server's events for ever. The first update of each connection has everything.
 * @param {(update: Update, isFirst: boolean) => void} onUpdate
 * @param {(link: Link) => void} onBreak
 */
export async function follow(onUpdate, onBreak) {
  for (;;) {
    onBreak(await listen(onUpdate).catch(() => /** @type {Link} */ ('lost')));
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * Reads the stream by hand, because an `EventSource` cannot send the token as a header.
 * @param {(update: Update, isFirst: boolean) => void} onUpdate
 * @returns {Promise<Link>}
 */
async function listen(onUpdate) {
  const connection = new AbortController();
  const startWatchdog = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let watchdog = startWatchdog();
  try {
    const response = await ask('/api/updates', connection.signal);
    if (!response.ok || !response.body) return response.status === 401 ? 'refused' : 'lost';
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = '';
    let isFirst = true;
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      const lines = chunk.value.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      for (const line of lines.filter((line) => line.startsWith('data:'))) {
        onUpdate(JSON.parse(line.slice('data:'.length)), isFirst);
        isFirst = false;
      }
    }
    return 'lost';
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}
