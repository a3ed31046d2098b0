# The policy names only the Deployment. Its ConfigMap, Secret and ServiceAccount follow it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  greeting: hello
---
apiVersion: v1
kind: Secret
metadata:
  name: web
stringData:
  password: example
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      serviceAccountName: web
      containers:
        - name: nginx
          image: nginx:1.27
          envFrom:
            - configMapRef:
                name: web
            - secretRef:
                name: web
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: web
spec:
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
  propagateDeps: true
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
