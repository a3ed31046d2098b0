# Evicts workloads from any cluster that is not Ready.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata:
  name: evict-when-down
spec:
  addOnConditions:
    - {conditionType: Ready, operator: NotIn, statusValues: ["True"]}
  removeOnConditions:
    - {conditionType: Ready, operator: In, statusValues: ["True"]}
  taints:
    - {key: example.com/down, effect: NoExecute}
---
# Runs on member1. Moves to member2 after two minutes of outage, and back after ten of health.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: web
  annotations:
    flotilla.dev/failback-after: 10m
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [member1]}
      - {affinityName: standby, clusterNames: [member2]}
    clusterTolerations:
      - {key: example.com/down, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
