apiVersion: v1
kind: Secret
metadata:
  name: credentials
  {{ include "shop.labels" . }}
data:
  password: {{ .Values.password | b64enc }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
  {{ include "shop.labels" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop
  {{ include "shop.labels" . }}
rules:
  - {apiGroups: [shop.example.com], resources: [coupons], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop
  {{ include "shop.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop}
subjects:
  - {kind: ServiceAccount, name: shop, namespace: {{ .Release.Namespace }}}
