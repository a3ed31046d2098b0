{{/*
The source of a volume with only the named files: `keys` and `certificates` from those Secrets,
and with `client`, that part's kubeconfig.
*/}}
{{- define "flotilla.credentials" -}}
{{- $prefix := include "flotilla.prefix" .root -}}
projected:
  defaultMode: 0440
  sources:
    {{- range $secret, $files := pick . "keys" "certificates" }}
    - secret:
        name: {{ $prefix }}-{{ $secret }}
        items:
          {{- range $files }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
    {{- end }}
    {{- with .client }}
    - configMap:
        name: {{ $prefix }}-kubeconfigs
        items:
          - {key: {{ . }}, path: kubeconfig}
    {{- end }}
{{- end -}}

{{/* Those of a part that calls the API server, and any further `keys`. */}}
{{- define "flotilla.clientCredentials" -}}
{{- $keys := prepend (.keys | default list) "ca.crt" }}
{{- $own := list (printf "%s.crt" .name) (printf "%s.key" .name) }}
{{- include "flotilla.credentials" (dict "root" .root "client" .name "keys" $keys "certificates" $own) }}
{{- end -}}

{{/* A kubeconfig for the API server's Service. `trust` has further fields of its cluster. */}}
{{- define "flotilla.kubeconfig" -}}
apiVersion: v1
kind: Config
current-context: hub
contexts:
  - name: hub
    context: {cluster: hub, user: hub}
clusters:
  - name: hub
    cluster:
      server: https://{{ include "flotilla.host" (dict "root" .root "name" "apiserver") }}:6443
      {{- toYaml .trust | nindent 6 }}
users:
  - name: hub
    user: {{- toYaml .user | nindent 6 }}
{{- end -}}

{{/* The DNS names of etcd's members, separated by spaces. */}}
{{- define "flotilla.etcdHosts" -}}
{{- $part := dict "root" . "name" "etcd" }}
{{- $hosts := list }}
{{- range until (int .Values.controlPlane.etcd.replicas) }}
{{- $hosts = append $hosts (printf "%s-%d.%s" (include "flotilla.name" $part) . (include "flotilla.host" $part)) }}
{{- end }}
{{- join " " $hosts }}
{{- end -}}
