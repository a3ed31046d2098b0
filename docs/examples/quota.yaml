# The namespace may request 4 CPUs over all clusters. member1 also gets a ResourceQuota of its own.
apiVersion: policy.karmada.io/v1alpha1
kind: FederatedResourceQuota
metadata:
  name: team
spec:
  overall:
    cpu: "4"
    services: "10"
  staticAssignments:
    - clusterName: member1
      hard:
        cpu: "3"
        services: "5"
