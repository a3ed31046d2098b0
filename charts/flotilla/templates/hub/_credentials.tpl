{{/* The source of a volume in which `kubeconfig` is an administrator's for the hub's API server. */}}
{{- define "flotilla.adminCredentials" -}}
secret:
  secretName: {{ .Values.existingApiServer.adminKubeconfigSecret | default (printf "%s-admin" (include "flotilla.prefix" .)) | quote }}
  defaultMode: 0440
{{- end -}}

{{/* Likewise for the hub, with the least that this release has to offer. */}}
{{- define "flotilla.hubCredentials" -}}
{{- if include "flotilla.hasControlPlane" . -}}
{{ include "flotilla.clientCredentials" (dict "root" . "name" "hub") }}
{{- else if .Values.existingApiServer.hubKubeconfigSecret -}}
secret:
  secretName: {{ quote .Values.existingApiServer.hubKubeconfigSecret }}
  defaultMode: 0440
{{- else -}}
{{ include "flotilla.adminCredentials" . }}
{{- end -}}
{{- end -}}
