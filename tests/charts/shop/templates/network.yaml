apiVersion: v1
kind: Service
metadata:
  name: web
  {{ include "shop.labels" . }}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: db
  {{ include "shop.labels" . }}
spec:
  clusterIP: None
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  {{ include "shop.labels" . }}
spec:
  defaultBackend:
    service: {name: web, port: {number: 80}}
