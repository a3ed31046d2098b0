# Cases for `promtool test rules`. Each lists all that fires, so it also shows what stays silent.
rule_files: [../../charts/flotilla/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a standby and a short failure page nobody
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_caches_synced{job="hub", pod="b"}', values: 0x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="ImagePull"}', values: 0 1x4 0x80}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="RolloutHeld"}', values: 1x90}
      - {series: 'flotilla_cluster_ready{job="hub", pod="a", cluster="east"}', values: 1 0x2 1x80}
    promql_expr_test:
      - expr: &firing count by (alertname, problem, cluster, kind) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 70m
        exp_samples: []
  - name: no hub leads and then none answers
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 0x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="FlotillaNoLeader"}', value: 1}]
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="FlotillaNoLeader"}', value: 1}]
  - name: a cluster that is down fires once for all hubs
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_cluster_ready{job="hub", pod="a", cluster="east"}', values: 0x9 1x9}
      - {series: 'flotilla_cluster_ready{job="hub", pod="a", cluster="west"}', values: 1x19}
      - {series: 'flotilla_cluster_ready{job="hub", pod="b", cluster="east"}', values: 0x9 1x9}
      - {series: 'flotilla_cluster_ready{job="hub", pod="b", cluster="west"}', values: 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="FlotillaClusterDown", cluster="east"}', value: 1}]
      - expr: *firing
        eval_time: 11m
        exp_samples: []
  - name: a change of leader does not restart the wait
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="ImagePull"}', values: 1x5 stale}
      - {series: 'flotilla_workload_problems{job="hub", pod="b", problem="ImagePull"}', values: _x7 1x7 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="FlotillaPodsNotRunning", problem="ImagePull"}', value: 1}]
      - expr: *firing
        eval_time: 18m
        exp_samples: []
  - name: each problem fires in its own time
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="RolloutFailed"}', values: 2x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="Failed"}', values: 2x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="OverQuota"}', values: 2x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="NotApplied"}', values: 2x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="Moving"}', values: 2x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="FlotillaRolloutFailed", problem="RolloutFailed"}', value: 1}]
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="FlotillaRolloutFailed", problem="RolloutFailed"}', value: 1}, {labels: '{alertname="FlotillaRunFailed", problem="Failed"}', value: 1}]
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="FlotillaRolloutFailed", problem="RolloutFailed"}', value: 1}, {labels: '{alertname="FlotillaRunFailed", problem="Failed"}', value: 1}, {labels: '{alertname="FlotillaNotPlaced", problem="OverQuota"}', value: 1}, {labels: '{alertname="FlotillaNotApplied", problem="NotApplied"}', value: 1}]
      - expr: *firing
        eval_time: 61m
        exp_samples: [{labels: '{alertname="FlotillaRolloutFailed", problem="RolloutFailed"}', value: 1}, {labels: '{alertname="FlotillaRunFailed", problem="Failed"}', value: 1}, {labels: '{alertname="FlotillaNotPlaced", problem="OverQuota"}', value: 1}, {labels: '{alertname="FlotillaNotApplied", problem="NotApplied"}', value: 1}, {labels: '{alertname="FlotillaWorkloadsStuck", problem="Moving"}', value: 1}]
  - name: the hub holds removals and cannot read an object
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_held_removals{job="hub", pod="a"}', values: 60x30}
      - {series: 'flotilla_undecodable_objects{job="hub", pod="a", kind="Work"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="FlotillaRemovalsHeld"}', value: 1}, {labels: '{alertname="FlotillaUndecodableObjects", kind="Work"}', value: 1}]
  - name: deliveries turn slow
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_propagation_duration_seconds_bucket{job="hub", pod="a", le="20.48"}', values: 0+9x30 270x40}
      - {series: 'flotilla_propagation_duration_seconds_bucket{job="hub", pod="a", le="40.96"}', values: 0+9x30 270x40}
      - {series: 'flotilla_propagation_duration_seconds_bucket{job="hub", pod="a", le="81.92"}', values: 0+10x70}
      - {series: 'flotilla_propagation_duration_seconds_bucket{job="hub", pod="a", le="+Inf"}', values: 0+10x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="FlotillaDeliveriesSlow"}', value: 1}]
  - name: a container that runs for a while between crashes pages too
    interval: 1m
    input_series:
      - {series: 'flotilla_caches_synced{job="hub", pod="a"}', values: 1x90}
      - {series: 'flotilla_workload_problems{job="hub", pod="a", problem="CrashLoop"}', values: 1 0 0 1 0 0 1 0 0 1 0 0 1 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="FlotillaPodsNotRunning", problem="CrashLoop"}', value: 1}]
      - expr: *firing
        eval_time: 19m
        exp_samples: []
