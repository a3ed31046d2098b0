{{- define "flotilla.registerPod" -}}
{{- $register := .values.register }}
{{- include "flotilla.pod" . }}
  restartPolicy: OnFailure
  containers:
    - {{- include "flotilla.container" . | nindent 6 }}
      env:
        - name: FLOTILLA_TOKEN
          valueFrom:
            secretKeyRef: {name: {{ quote $register.tokenSecret }}, key: token}
      command:
        - flotilla
        - register
        - {{ toJson $register.server }}
        - --cluster-name={{ $register.clusterName }}
        - --discovery-token-ca-cert-hash={{ join "," $register.caCertHashes }}
        - --log-format={{ .root.Values.logFormat }}
        {{- range $register.extraArgs }}
        - {{ toJson . }}
        {{- end }}
{{- end -}}

{{- /* A Job and not an init container, or a revoked agent would register again by restarting. */}}
{{- if and (eq .Values.role "agent") .Values.agent.register.server }}
{{- $part := dict "root" . "name" "register" "values" .Values.agent "account" true }}
{{- /* kube-system's UID identifies the cluster. RBAC cannot limit `create` to a name. */}}
{{- $_ := set $part "clusterRules" `
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [flotilla-system], verbs: [patch]}
` }}
{{- $_ := set $part "rules" `
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [flotilla-agent], verbs: [get, update]}
` }}
{{ include "flotilla.rights" $part }}
---
{{ include "flotilla.job" (dict "root" . "name" "register" "pod" (include "flotilla.registerPod" $part)) }}
{{- end }}
