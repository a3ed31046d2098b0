{{- if eq .Values.role "agent" }}
{{- $values := .Values.agent }}
{{- $part := dict "root" . "name" "agent" "values" $values "account" true }}
{{- /* Any kind can be a template, roles among them. */}}
{{- $_ := set $part "clusterRules" `
- {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
- {nonResourceURLs: ["*"], verbs: [get]}
` }}
{{ include "flotilla.rights" $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "flotilla.metadata" $part | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "flotilla.selector" $part | nindent 6 }}
  template:
    {{- include "flotilla.pod" $part | nindent 4 }}
      containers:
        - {{- include "flotilla.container" $part | nindent 10 }}
          command:
            - flotilla
            - agent
            - --log-format={{ .Values.logFormat }}
            {{- range $values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
---
{{ include "flotilla.disruptionBudget" $part }}
{{- end }}
