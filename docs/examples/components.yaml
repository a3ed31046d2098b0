# Teaches the hub the kind Training, whose leader and workers must share one cluster.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: trainings
spec:
  target: {apiVersion: example.com/v1, kind: Training}
  customizations:
    componentResource:
      luaScript: |
        function GetComponents(training)
          local each = {resourceRequest = {cpu = training.spec.cpu}}
          return {
            {name = "leader", replicas = 1, replicaRequirements = each},
            {name = "worker", replicas = training.spec.workers, replicaRequirements = each},
          }
        end
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: trainings
spec:
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: Training}
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 1, maxGroups: 1}
