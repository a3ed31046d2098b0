{{- define "flotilla.initPod" -}}
{{- $hub := .root.Values.hub }}
{{- $url := $hub.url | default (printf "https://%s:8443" (include "flotilla.host" (dict "root" .root "name" "hub"))) }}
{{- include "flotilla.pod" . }}
  restartPolicy: OnFailure
  containers:
    - {{- include "flotilla.container" . | nindent 6 }}
      command:
        - flotilla
        - init
        - --kubeconfig=/etc/credentials/kubeconfig
        - {{ printf "--url=%s" $url | quote }}
        - --cluster-proxy={{ ternary "on" "off" $hub.clusterProxy }}
        - --log-format={{ .root.Values.logFormat }}
        {{- range $hub.initExtraArgs }}
        - {{ toJson . }}
        {{- end }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/credentials, readOnly: true}
  volumes:
    - name: credentials
      {{- include "flotilla.adminCredentials" .root | nindent 6 }}
{{- end -}}

{{- if eq .Values.role "hub" }}
{{- $part := dict "root" . "name" "init" "values" .Values.hub }}
{{- $job := dict "root" . "name" "init" "pod" (include "flotilla.initPod" $part) }}
{{- /* Not a hook: before an install there is no API server, and after one the hubs would never be Ready. */}}
{{ include "flotilla.job" $job }}
{{- if .Release.IsUpgrade }}
---
{{- /* A newer hub must find its CRDs and rights in place. */}}
{{ include "flotilla.job" (set $job "hook" "pre-upgrade") }}
{{- end }}
{{- end }}
