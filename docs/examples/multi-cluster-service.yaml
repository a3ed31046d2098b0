# Pods on member3 reach nginx on member1 and member2, under its usual name.
apiVersion: v1
kind: Service
metadata:
  name: nginx
spec:
  selector:
    app: nginx
  ports:
    - port: 80
---
apiVersion: networking.karmada.io/v1alpha1
kind: MultiClusterService
metadata:
  name: nginx
spec:
  types: [CrossCluster]
  providerClusters:
    - name: member1
    - name: member2
  consumerClusters:
    - name: member3
