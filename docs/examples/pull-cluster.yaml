# Lets an agent register as member3. A push member of that name moves to pull mode, and keeps its copies.
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member3
  annotations:
    flotilla.dev/agent: ""
spec:
  syncMode: Pull
