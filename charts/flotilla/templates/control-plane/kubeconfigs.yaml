{{- if include "flotilla.hasControlPlane" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "flotilla.metadata" (dict "root" . "name" "kubeconfigs") | nindent 2 }}
data:
  {{- range list "controller-manager" "hub" }}
  {{- $user := dict "client-certificate" (printf "%s.crt" .) "client-key" (printf "%s.key" .) }}
  {{ . }}: |
    {{- include "flotilla.kubeconfig" (dict "root" $ "trust" (dict "certificate-authority" "ca.crt") "user" $user) | nindent 4 }}
  {{- end }}
{{- end }}
