# A change to this policy reaches each ConfigMap or Secret only with that object's next edit.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: lazy
spec:
  resourceSelectors:
    - apiVersion: v1
      kind: ConfigMap
    - apiVersion: v1
      kind: Secret
  activationPreference: Lazy
  placement:
    clusterAffinity:
      clusterNames: [member1]
