apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ .Release.Revision }}
  {{ include "shop.labels" . }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: app, image: "migrate:1"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: backup
  {{ include "shop.labels" . }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: app, image: "backup:1"}]
