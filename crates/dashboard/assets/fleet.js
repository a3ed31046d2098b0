// What the page knows of the hub.

/** @import { Access, Cluster, Identity, Mark, Rollout, TableUpdate, Update, Workload } from './types.js' */

/**
 * A workload, with what the grid derives from it once.
 * @typedef {{id: string, template: string, words: string, marks: Set<Mark>, workload: Workload}} Entry
 */

/**
 * The same for a workload and for its rollout, and in the order in which they are listed.
 * @param {Identity} identity
 */
export function templateKey({ apiVersion, kind, namespace, name }) {
  const group = apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
  return `${namespace ?? ''} ${name} ${kind} ${group}`;
}

/**
 * @param {string} left
 * @param {string} right
 */
export function compare(left, right) {
  return left < right ? -1 : Number(left > right);
}

/**
 * @param {Workload} workload
 * @param {string} id
 * @returns {Entry}
 */
function toEntry(workload, id) {
  const { kind, namespace, name, policy, copies } = workload;
  const words = [`${kind}/${name}`, `${namespace ?? ''}/${name}`, policy, ...copies.map((copy) => copy.cluster)];
  const marks = new Set(copies.flatMap((copy) => copy.marks ?? []));
  return { id, template: templateKey(workload), words: words.join(' ').toLowerCase(), marks, workload };
}

/**
 * @template Row, Kept
 * @param {Map<string, Kept>} kept
 * @param {TableUpdate<Row> | undefined} update
 * @param {(row: Row, id: string) => Kept} keep
 * @returns {boolean} Whether any row changed.
 */
function merge(kept, update, keep) {
  const changes = Object.entries(update?.rows ?? {});
  for (const [id, row] of changes) {
    if (row) kept.set(id, keep(row, id));
    else kept.delete(id);
  }
  return changes.length > 0;
}

export class Fleet {
  hub = '';
  /** @type {string | null} */
  namespace = null;
  /** @type {Partial<Record<keyof Update['tables'], Access>>} */
  access = {};
  /** @type {Map<string, Cluster>} */
  clusters = new Map();
  /** @type {Map<string, Entry>} */
  workloads = new Map();
  /** @type {Entry[]} In order. */
  entries = [];
  /** @type {Map<string, Rollout>} By template. */
  rollouts = new Map();
  /** @type {Map<string, Rollout>} */
  #rolloutsById = new Map();

  /**
   * @param {Update} update
   * @returns {boolean} Whether anything changed.
   */
  apply({ hub, namespace, isComplete, tables }) {
    this.hub = hub;
    this.namespace = namespace;
    const earlierAccess = JSON.stringify(this.access);
    this.access = Object.fromEntries(Object.entries(tables).map(([source, table]) => [source, table.access]));
    if (isComplete) for (const rows of [this.clusters, this.workloads, this.#rolloutsById]) rows.clear();
    const clusters = merge(this.clusters, tables.clusters, (row) => row);
    const workloads = [tables.workloads, tables.clusterWorkloads].map((table) => merge(this.workloads, table, toEntry)).includes(true);
    const rollouts = merge(this.#rolloutsById, tables.rollouts, (row) => row);
    if (isComplete || workloads) this.entries = [...this.workloads.values()].sort((a, b) => compare(a.template, b.template));
    if (isComplete || rollouts) this.rollouts = new Map([...this.#rolloutsById.values()].map((row) => [templateKey(row), row]));
    return isComplete || clusters || workloads || rollouts || JSON.stringify(this.access) !== earlierAccess;
  }

  /** @param {Entry} entry */
  rolloutOf({ template, workload: { namespace, release } }) {
    if (release === undefined) return this.rollouts.get(template);
    return this.rollouts.get(templateKey({ apiVersion: 'flotilla.dev/', kind: 'RolloutPolicy', namespace, name: release }));
  }

  /** @param {Entry} entry */
  unfinishedRollout(entry) {
    const rollout = this.rolloutOf(entry);
    return rollout?.phase === 'Complete' ? undefined : rollout;
  }

  isLoading() {
    return !this.access.workloads || Object.values(this.access).some(({ state }) => state === 'loading');
  }

  /** @param {string} cluster */
  isDown(cluster) {
    return this.clusters.get(cluster)?.ready === false;
  }
}
