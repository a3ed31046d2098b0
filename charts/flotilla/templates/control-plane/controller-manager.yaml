{{- if include "flotilla.hasControlPlane" . }}
{{- $values := .Values.controlPlane.controllerManager }}
{{- $part := dict "root" . "name" "controller-manager" "values" $values }}
{{- $_ := set $part "image" (printf "kube-controller-manager:%s" .Values.controlPlane.kubernetesVersion) }}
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
            - kube-controller-manager
            - --kubeconfig=/etc/credentials/kubeconfig
            # None that runs a workload. The last three serve pull members' registration.
            - --controllers=namespace,garbagecollector,serviceaccount-token,ttl-after-finished,clusterrole-aggregation,tokencleaner,csrcleaner,csrsigning
            - --use-service-account-credentials=true
            - --service-account-private-key-file=/etc/credentials/service-account.key
            - --root-ca-file=/etc/credentials/ca.crt
            - --cluster-signing-cert-file=/etc/credentials/ca.crt
            - --cluster-signing-key-file=/etc/credentials/ca.key
            - --bind-address=0.0.0.0
            - --secure-port=10257
            - --profiling=false
            {{- range $values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10257}
          {{- include "flotilla.probes" (dict "port" "https" "scheme" "HTTPS" "live" "/healthz" "ready" "/healthz") | nindent 10 }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/credentials, readOnly: true}
      volumes:
        - name: credentials
          {{- include "flotilla.clientCredentials" (dict "root" . "name" $part.name "keys" (list "ca.key" "service-account.key")) | nindent 10 }}
---
{{ include "flotilla.disruptionBudget" $part }}
{{- end }}
