# Marks a cluster that is not Ready, until it is again.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata:
  name: offline
spec:
  addOnConditions:
    - conditionType: Ready
      operator: NotIn
      statusValues: ["True"]
  removeOnConditions:
    - conditionType: Ready
      operator: In
      statusValues: ["True"]
  taints:
    - key: example.com/offline
      effect: NoSchedule
---
# Tells a load balancer's controller to keep traffic off such a cluster, or one whose DNS is broken.
apiVersion: remedy.karmada.io/v1alpha1
kind: Remedy
metadata:
  name: divert-traffic
spec:
  decisionMatches:
    - clusterConditionMatch:
        conditionType: Ready
        operator: NotEqual
        conditionStatus: "True"
    - clusterConditionMatch:
        conditionType: ServiceDomainNameResolutionReady
        operator: Equal
        conditionStatus: "False"
  actions: [TrafficControl]
