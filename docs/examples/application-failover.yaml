# Moves a copy that stays unhealthy for five minutes. The old copy is deleted before the new one
# starts, and the new one is labelled with a value from the old one's status.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: worker
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: worker}
  propagateDeps: true
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [member1]}
      - {affinityName: standby, clusterNames: [member2]}
  failover:
    application:
      decisionConditions: {tolerationSeconds: 300}
      purgeMode: Directly
      statePreservation:
        rules:
          - {aliasLabelName: example.com/failed-generation, jsonPath: "{.observedGeneration}"}
