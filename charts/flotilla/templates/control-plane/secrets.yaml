{{- /*
One file, since the certificates need the authorities of the same rendering. All three Secrets
outlast the release, as etcd's volumes do, which cannot be read without the keys.
*/ -}}
{{- if and (include "flotilla.hasControlPlane" .) .Values.controlPlane.generateKeys }}
{{- $prefix := include "flotilla.prefix" . }}

{{- /* etcd and the front proxy have authorities of their own, so no credential works in two places. */}}
{{- $keys := (lookup "v1" "Secret" .Release.Namespace (printf "%s-keys" $prefix)).data }}
{{- if not $keys }}
{{- $keys = dict "service-account.key" (genPrivateKey "ecdsa" | b64enc) }}
{{- range list "ca" "etcd-ca" "front-proxy-ca" }}
{{- $authority := genCAWithKey (printf "flotilla-%s" .) 10950 (genPrivateKey "ecdsa") }}
{{- $_ := set $keys (printf "%s.crt" .) (b64enc $authority.Cert) }}
{{- $_ := set $keys (printf "%s.key" .) (b64enc $authority.Key) }}
{{- end }}
{{- /* Works hold copies of Secrets. */}}
{{- $provider := dict "secretbox" (dict "keys" (list (dict "name" "key1" "secret" (randBytes 32)))) }}
{{- $rule := dict "resources" (list "secrets" "works.work.karmada.io") "providers" (list $provider) }}
{{- $encryption := dict "apiVersion" "apiserver.config.k8s.io/v1" "kind" "EncryptionConfiguration" "resources" (list $rule) }}
{{- $_ := set $keys "encryption.json" (toJson $encryption | b64enc) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (dict "root" . "name" "keys") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
immutable: true
data: {{- toYaml $keys | nindent 2 }}

{{- $serverIPs := list "127.0.0.1" }}
{{- $serverNames := list "localhost" (include "flotilla.host" (dict "root" . "name" "apiserver")) }}
{{- range .Values.controlPlane.apiServer.externalNames }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $serverIPs = append $serverIPs . }}{{ else }}{{ $serverNames = append $serverNames . }}{{ end }}
{{- end }}
{{- $etcdNames := prepend (include "flotilla.etcdHosts" . | splitList " ") "localhost" }}
{{- /* The hub is known by its ServiceAccount's name, so it has that account's rights and no others. */}}
{{- $requests := dict
  "apiserver" (dict "by" "ca" "user" "kube-apiserver" "ips" $serverIPs "names" $serverNames)
  "controller-manager" (dict "by" "ca" "user" "system:kube-controller-manager")
  "hub" (dict "by" "ca" "user" "system:serviceaccount:flotilla-system:flotilla-hub")
  "etcd" (dict "by" "etcd-ca" "user" "etcd" "ips" (list "127.0.0.1") "names" $etcdNames)
  "etcd-client" (dict "by" "etcd-ca" "user" "kube-apiserver")
  "front-proxy" (dict "by" "front-proxy-ca" "user" "front-proxy-client")
}}
{{- $checksum := list $requests (get $keys "ca.crt") | toJson | sha256sum }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (printf "%s-certificates" $prefix) }}
{{- $certificates := deepCopy ($stored.data | default dict) }}
{{- if ne (dig "metadata" "annotations" "flotilla.dev/checksum" "" $stored) $checksum }}
{{- range $stem, $request := $requests }}
{{- $authority := buildCustomCert (get $keys (printf "%s.crt" $request.by)) (get $keys (printf "%s.key" $request.by)) }}
{{- $issued := genSignedCertWithKey $request.user ($request.ips | default list) ($request.names | default list) 3650 $authority (genPrivateKey "ecdsa") }}
{{- $_ := set $certificates (printf "%s.crt" $stem) (b64enc $issued.Cert) }}
{{- $_ := set $certificates (printf "%s.key" $stem) (b64enc $issued.Key) }}
{{- end }}
{{- end }}
{{- /* The administrator has a token, because Helm cannot put a group in a certificate. */}}
{{- if not (hasKey $certificates "tokens.csv") }}
{{- $_ := set $certificates "tokens.csv" (printf "%s,admin,admin,system:masters\n" (randAlphaNum 48) | b64enc) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (dict "root" . "name" "certificates") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep, flotilla.dev/checksum: {{ quote $checksum }}}
data: {{- toYaml $certificates | nindent 2 }}
---
{{- $user := dict "token" (get $certificates "tokens.csv" | b64dec | splitList "," | first) }}
{{- $trust := dict "certificate-authority-data" (get $keys "ca.crt") }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (dict "root" . "name" "admin") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  kubeconfig: {{ include "flotilla.kubeconfig" (dict "root" . "trust" $trust "user" $user) | b64enc }}
{{- end }}
