# Roles on the hub for the cluster proxy. Bind them with ClusterRoleBindings.
# What a caller may do on the member is for the member's own roles to say.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: member1-reader
rules:
  - apiGroups: [proxy.flotilla.dev]
    resources: [clusters/proxy]
    resourceNames: [member1]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: member1-user
rules:
  - apiGroups: [proxy.flotilla.dev]
    resources: [clusters/proxy]
    resourceNames: [member1]
    verbs: [get, create, update, patch, delete]
