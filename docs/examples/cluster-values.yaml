# One rule gives each member its own file: on member1, database.host is db.member1.example.
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: settings
  annotations:
    flotilla.dev/cluster-values: "true"
spec:
  resourceSelectors:
    - apiVersion: v1
      kind: ConfigMap
      name: settings
  overrideRules:
    - overriders:
        fieldOverrider:
          - fieldPath: /data/app.yaml
            yaml:
              - subPath: /database/host
                operator: replace
                value: db.${cluster.name}.example
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  app.yaml: |
    database:
      host: localhost
      port: 5432
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: settings
spec:
  resourceSelectors:
    - apiVersion: v1
      kind: ConfigMap
      name: settings
  dependentOverrides: [settings]
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
