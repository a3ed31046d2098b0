// The shapes that the server sends. Only the type checker reads this file.

/**
 * @typedef {{apiVersion: string, kind: string, namespace: string | null, name: string}} Identity
 * @typedef {{requested: number, allocatable: number}} Usage
 * @typedef {'good' | 'warn' | 'bad' | 'info' | 'held' | 'idle'} Tone
 */

/**
 * @typedef {object} Cluster
 * @property {string} name
 * @property {boolean | null} ready
 * @property {string | null} problem
 * @property {boolean} leaving
 * @property {boolean} draining
 * @property {boolean} cordoned
 * @property {string | null} heldRemovals
 * @property {string} mode
 * @property {string | null} version
 * @property {boolean} simulated
 * @property {number} readyNodes
 * @property {number} nodes
 * @property {{name: string, effect: string}[]} taints
 * @property {Usage} cpu
 * @property {Usage} memory
 * @property {Usage} pods
 */

/**
 * @typedef {'drifted' | 'queued' | 'leaving' | 'held'} Mark
 *
 * @typedef {object} Copy
 * @property {string} cluster
 * @property {'ready' | 'pending' | 'failed'} state
 * @property {Mark[]} [marks]
 * @property {[number, number]} [replicas] Ready, and wanted.
 */

/**
 * @typedef {object} Problem
 * @property {string} kind
 * @property {string} title
 * @property {'failing' | 'held' | 'waiting' | 'notice'} severity
 * @property {string[]} clusters
 * @property {number} pods
 * @property {string} message
 */

/**
 * @typedef {object} Standing
 * @property {string | null} policy
 * @property {string} [release] The RolloutPolicy whose release it is part of.
 * @property {boolean} dependency
 * @property {boolean} failing
 * @property {boolean} ready
 * @property {Problem[]} problems The worst first.
 * @property {Copy[]} copies
 *
 * @typedef {Identity & Standing} Workload
 */

/**
 * @typedef {'Progressing' | 'AwaitingApproval' | 'Paused' | 'Halted' | 'RolledBack' | 'Complete'} Phase
 * @typedef {{name: string, state: 'passed' | 'current' | 'failed' | 'ahead', clusters: [string, number][]}} Stage
 * @typedef {Identity & {phase: Phase, message: string, revision: number, stages: Stage[]}} Rollout
 */

/**
 * @typedef {object} Access
 * @property {'loading' | 'live' | 'unreachable' | 'unauthorized' | 'forbidden' | 'missing' | 'stale'} state
 * @property {string} [cause]
 */

/**
 * @template Row
 * @typedef {{access: Access, rows: Record<string, Row | null>}} TableUpdate
 */

/**
 * @typedef {object} Update
 * @property {string} hub
 * @property {string | null} namespace
 * @property {string} cursor
 * @property {boolean} isComplete
 * @property {object} tables
 * @property {TableUpdate<Cluster>} [tables.clusters]
 * @property {TableUpdate<Workload>} [tables.workloads]
 * @property {TableUpdate<Workload>} [tables.clusterWorkloads]
 * @property {TableUpdate<Rollout>} [tables.rollouts]
 * @property {TableUpdate<never>} [tables.leader]
 */

/** @typedef {'connecting' | 'open' | 'lost' | 'refused'} Link */

/**
 * @typedef {{kind: string, namespace: string | null, name: string}} Name
 * @typedef {{object: Name, state: string}} Relation
 * @typedef {{state: string, health: string, readyReplicas: number | null, message: string | null}} CopyView
 */

/**
 * @typedef {object} ClusterView
 * @property {string} name
 * @property {boolean} placed
 * @property {number | null} replicas
 * @property {string} reason
 * @property {string | null} rejectedBy
 * @property {CopyView | null} copy
 * @property {{policy: Name, changes: string[]}[]} overrides
 */

/**
 * @typedef {object} Explanation
 * @property {string} summary
 * @property {Name | null} policy
 * @property {string | null} strategy
 * @property {{policy: Name, reason: string}[]} rivals
 * @property {ClusterView[]} clusters
 * @property {Relation[]} dependencies
 * @property {Relation[]} requiredBy
 * @property {{reason: string, message: string}[]} problems
 * @property {string[]} nextSteps
 * @property {string[]} notes
 */

export {};
