# `hub` installs the control plane. `agent` installs the agent of a pull member, into flotilla-system.
role: hub

# Built from the repository's Containerfile.
image:
  repository: flotilla
  # The chart's appVersion if empty. A digest may follow it: 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
# Such as [{name: my-registry}].
imagePullSecrets: []

# `text` or `json`.
logFormat: text

# Who every pod runs as. Set the IDs to null on a platform that assigns its own.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# The five components below each take replicas, extraArgs and resources, and also
# nodeSelector, tolerations, affinity, priorityClassName, podAnnotations and podLabels.

hub:
  replicas: 2
  # Flags of `flotilla hub`, such as --deletion-brake=100.
  extraArgs: []
  # Flags of `flotilla init`, such as --allow-nodes.
  initExtraArgs: []
  # Where the hub's API server reaches these pods. If empty, the Service's name in this cluster.
  url: ""
  # Serves members through the hub's API server. While no hub runs, namespaces then cannot be deleted.
  clusterProxy: false
  # A whole SchedulerConfiguration.
  schedulerConfig: {}
  metrics:
    # A Secret with the bearer token for /metrics under the key `token`. If empty, the chart makes NAME-metrics,
    # unless controlPlane.generateKeys is false.
    tokenSecret: ""
    # These create a ServiceMonitor and a PrometheusRule for the Prometheus Operator.
    serviceMonitor: false
    alerts: false
    # The labels by which your Prometheus selects both.
    serviceMonitorLabels: {}
    # Where your people read docs/troubleshooting.md. Each alert links to a section of it.
    troubleshootingUrl: ""
    # Creates a ConfigMap that Grafana's sidecar loads as a dashboard.
    grafanaDashboard: false
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# An API server of your own to be the hub's, in place of `controlPlane`.
# Each names a Secret in the release's namespace, with a file under the key `kubeconfig`.
existingApiServer:
  # An administrator's, for `flotilla init`.
  adminKubeconfigSecret: ""
  # For `flotilla hub`, with a token of the ServiceAccount flotilla-system/flotilla-hub.
  hubKubeconfigSecret: ""

# The hub's own etcd and Kubernetes, unless `existingApiServer` is set.
controlPlane:
  # Runs a Job that makes the Secrets NAME-keys, NAME-certificates and NAME-admin where they are missing.
  # If false, they must exist.
  generateKeys: true
  imageRegistry: registry.k8s.io
  kubernetesVersion: v1.34.3
  etcd:
    version: 3.6.5-0
    # This and `storage` cannot be changed after installing.
    replicas: 3
    storage:
      size: 20Gi
      # The cluster's default if empty.
      className: ""
    extraArgs: []
    resources:
      requests: {cpu: 100m, memory: 256Mi}
  apiServer:
    replicas: 2
    # The DNS names and IP addresses by which users and agents reach it from outside this cluster.
    externalNames: []
    service:
      # With NodePort, also set `nodePort`.
      type: ClusterIP
      annotations: {}
    extraArgs: []
    resources:
      requests: {cpu: 250m, memory: 512Mi}
  controllerManager:
    replicas: 1
    extraArgs: []
    resources:
      requests: {cpu: 50m, memory: 128Mi}

agent:
  # One works at a time.
  replicas: 1
  # What `flotilla token create --print-register-command` prints. Leave `server` empty if
  # `flotilla register` has been run already.
  register:
    # The hub's API server, as HOST:PORT.
    server: ""
    clusterName: ""
    # Such as [sha256:...].
    caCertHashes: []
    # A Secret in flotilla-system, with the token under the key `token`.
    tokenSecret: ""
    # Flags of `flotilla register`, such as --proxy-url.
    extraArgs: []
  # Flags of `flotilla agent`.
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
