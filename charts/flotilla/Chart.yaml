apiVersion: v2
name: flotilla
description: Runs workloads across many Kubernetes clusters. Installs a hub, or the agent of a pull member.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [multi-cluster, federation, karmada]
