# Prometheus can load this file as it is. The chart narrows each `job` matcher to its own hubs.
# Only the leader counts workloads, so those rules look back two minutes to bridge a change of leader.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaNoLeader
        expr: max by (namespace, job) (flotilla_caches_synced{job=~".+"}) == 0 or absent(flotilla_caches_synced{job=~".+"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No hub is leading"
          description: "What runs keeps running, but no change is delivered and nothing fails over. Read the hubs' logs."
          runbook_url: docs/troubleshooting.md#nothing-changes-on-the-members
      - alert: FlotillaClusterDown
        expr: max by (namespace, job, cluster) (flotilla_cluster_ready{job=~".+"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The cluster {{ $labels.cluster }} is not Ready"
          description: "Run `flotilla status -A --cluster {{ $labels.cluster }}` for the cause and the workloads that are on it."
          runbook_url: docs/troubleshooting.md#a-cluster-is-down
      # A container that keeps crashing may run for minutes in between.
      - alert: FlotillaPodsNotRunning
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"CreateRefused|UnboundClaim|Unschedulable|MissingConfig|ImagePull|StartFailed|OutOfMemory|CrashLoop|DeadlineExceeded"}[2m])) > 0
          or max by (namespace, job, problem) (max_over_time(flotilla_workload_problems{job=~".+", problem=~"OutOfMemory|CrashLoop"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Pods of {{ $value }} workload(s) do not run: {{ $labels.problem }}"
          description: "Run `flotilla status -A --problems` for the workloads, their clusters and the cause."
          runbook_url: docs/troubleshooting.md#pods-do-not-run
      - alert: FlotillaRunFailed
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"Failed|PodFailed"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload(s) ended in failure: {{ $labels.problem }}"
          description: "Run `flotilla status -A --problems`. The alert lasts until they are deleted."
          runbook_url: docs/troubleshooting.md#a-job-has-failed
      - alert: FlotillaNotPlaced
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"NotPlanned|NotPlaced|OverQuota"}[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload(s) cannot be placed: {{ $labels.problem }}"
          description: "Run `flotilla status -A --problems`, and then `flotilla explain` for a verdict on each cluster."
          runbook_url: docs/troubleshooting.md#a-workload-is-not-placed
      - alert: FlotillaNotApplied
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"NotApplied|DependencyRefused"}[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload(s) cannot be applied: {{ $labels.problem }}"
          description: "Run `flotilla status -A --problems` for each cluster's answer."
          runbook_url: docs/troubleshooting.md#a-cluster-does-not-get-a-workload
      - alert: FlotillaRolloutFailed
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"RolloutFailed"}[2m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The staged rollout of {{ $value }} workload(s) has failed"
          description: "Run `flotilla status -A --problems`, and then `flotilla rollout status`."
          runbook_url: docs/troubleshooting.md#a-rollout-has-stopped
      - alert: FlotillaWorkloadsStuck
        expr: max by (namespace, job, problem) (last_over_time(flotilla_workload_problems{job=~".+", problem=~"Unhealthy|Pending|Moving|StatusUnreadable"}[2m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload(s) did not settle within an hour: {{ $labels.problem }}"
          description: "Run `flotilla status -A --problems` to see what they wait for."
          runbook_url: docs/troubleshooting.md#a-workload-does-not-settle
      - alert: FlotillaRemovalsHeld
        expr: max by (namespace, job) (last_over_time(flotilla_held_removals{job=~".+"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The deletion brake holds {{ $value }} removal(s)"
          description: "Run `flotilla approve --dry-run`, and then approve them or revert the change."
          runbook_url: docs/troubleshooting.md#removals-are-held
      - alert: FlotillaUndecodableObjects
        expr: max by (namespace, job, kind) (last_over_time(flotilla_undecodable_objects{job=~".+"}[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hub cannot read {{ $value }} {{ $labels.kind }} object(s)"
          description: "The workloads that they may concern get no changes, and have an Event that names the object."
          runbook_url: docs/troubleshooting.md#the-hub-cannot-read-an-object
      - alert: FlotillaDeliveriesSlow
        expr: histogram_quantile(0.5, sum by (namespace, job, le) (rate(flotilla_propagation_duration_seconds_bucket{job=~".+"}[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most changes take over 30 s to reach a member"
          description: "Look at flotilla_queue_depth, and at the load on the hub's API server."
          runbook_url: docs/troubleshooting.md#changes-are-slow
