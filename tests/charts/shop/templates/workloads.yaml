{{- range $name := list "web" "cache" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{ include "shop.labels" $ }}
spec:
  {{- include "shop.pods" (dict "name" $name "values" (get $.Values $name)) | nindent 2 }}
---
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  {{ include "shop.labels" . }}
spec:
  serviceName: db
  {{- include "shop.pods" (dict "name" "db" "values" .Values.db) | nindent 2 }}
