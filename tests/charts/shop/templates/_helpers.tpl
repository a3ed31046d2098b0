{{- define "shop.labels" -}}
labels: {app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}

{{/* The part of a spec that Deployments and StatefulSets share. Takes a name and its values. */}}
{{- define "shop.pods" -}}
replicas: {{ .values.replicas }}
selector:
  matchLabels: {app: {{ .name }}}
template:
  metadata:
    labels: {app: {{ .name }}}
  spec:
    serviceAccountName: shop
    terminationGracePeriodSeconds: 0
    containers:
      - name: app
        image: {{ .values.image | quote }}
        envFrom:
          - secretRef: {name: credentials}
{{- end }}
