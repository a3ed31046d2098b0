# On the local fleet, where member1 has two nodes of 16 CPUs. Apply this, wait until `batch` runs, then:
#   kubectl scale deployment/urgent --replicas=1
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch
spec:
  replicas: 2
  selector:
    matchLabels: {app: batch}
  template:
    metadata:
      labels: {app: batch}
    spec:
      containers:
        - name: batch
          image: busybox
          resources:
            requests: {cpu: "12"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: batch
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: batch}
  placement:
    clusterAffinities:
      - {affinityName: first, clusterNames: [member1]}
      - {affinityName: second, clusterNames: [member2]}
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Aggregated
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: urgent
spec:
  replicas: 0
  selector:
    matchLabels: {app: urgent}
  template:
    metadata:
      labels: {app: urgent}
    spec:
      containers:
        - name: urgent
          image: nginx
          resources:
            requests: {cpu: "10"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: urgent
  annotations:
    flotilla.dev/preempt-lower-priority: "true"
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: urgent}
  schedulePriority:
    priorityClassSource: KubePriorityClass
    priorityClassName: urgent
  placement:
    clusterAffinity:
      clusterNames: [member1]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Aggregated
