# Asks a service about the kind Pipeline. Add a caBundle unless the hub's system trusts its certificate.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterWebhookConfiguration
metadata:
  name: pipelines
webhooks:
  - name: pipelines.example.com
    clientConfig:
      service: {namespace: pipelines, name: interpreter, path: /interpret}
    rules:
      - operations: ["*"]
        apiGroups: [example.com]
        apiVersions: [v1]
        kinds: [Pipeline]
    interpreterContextVersions: [v1alpha1]
    timeoutSeconds: 5
