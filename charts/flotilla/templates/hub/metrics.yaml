{{- if eq .Values.role "hub" }}
{{- /* `helm upgrade --reuse-values` brings only the values that the installed chart had. */}}
{{- $metrics := .Values.hub.metrics | default dict }}
{{- $part := dict "root" . "name" "hub" }}
{{- if $metrics.serviceMonitor }}
{{- if not (include "flotilla.metricsSecret" .) }}
{{- fail "without controlPlane.generateKeys, hub.metrics.serviceMonitor needs hub.metrics.tokenSecret" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "flotilla.metadata" $part | nindent 2 }}
    {{- with $metrics.serviceMonitorLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "flotilla.selector" $part | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      # The hubs' authority is kept on their own API server, and the token opens nothing but this page.
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: {{ include "flotilla.metricsSecret" . | quote }}, key: token}
{{- end }}
{{- if $metrics.alerts }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" }}
{{- if $metrics.serviceMonitor }}
{{- $rules = replace `job=~".+"` (printf "namespace=%q, job=%q" .Release.Namespace (include "flotilla.name" $part)) $rules }}
{{- end }}
{{- $spec := fromYaml $rules }}
{{- range $rule := (first $spec.groups).rules }}
{{- with $metrics.troubleshootingUrl }}
{{- $_ := set $rule.annotations "runbook_url" (replace "docs/troubleshooting.md" . $rule.annotations.runbook_url) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "flotilla.metadata" $part | nindent 2 }}
    {{- with $metrics.serviceMonitorLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if $metrics.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flotilla.metadata" (dict "root" . "name" "grafana") | nindent 2 }}
    grafana_dashboard: "1"
data:
  flotilla.json: {{ .Files.Get "monitoring/grafana.json" | quote }}
{{- end }}
{{- end }}
