# For weighted.yaml's Deployment. On member2 it pulls from a mirror and is labelled tier=edge.
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: nginx
spec:
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
      name: nginx
  overrideRules:
    - targetCluster:
        clusterNames: [member2]
      overriders:
        imageOverrider:
          - component: Registry
            operator: replace
            value: mirror.example
        labelsOverrider:
          - operator: add
            value:
              tier: edge
        plaintext:
          - path: /spec/minReadySeconds
            operator: add
            value: 1
