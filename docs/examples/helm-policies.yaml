# Sends the release "shop" and its CRD to every cluster.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: shop
spec:
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: coupons.shop.example.com}
    - apiVersion: v1
      kind: Secret
      # Helm's own release Secrets lack this label, and so stay on the hub.
      labelSelector: &release
        matchLabels: {app.kubernetes.io/instance: shop}
    - {apiVersion: v1, kind: Service, labelSelector: *release}
    - {apiVersion: v1, kind: ServiceAccount, labelSelector: *release}
    - {apiVersion: apps/v1, kind: Deployment, labelSelector: *release}
    - {apiVersion: apps/v1, kind: StatefulSet, labelSelector: *release}
    - {apiVersion: batch/v1, kind: Job, labelSelector: *release}
    - {apiVersion: networking.k8s.io/v1, kind: Ingress, labelSelector: *release}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, labelSelector: *release}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, labelSelector: *release}
    - {apiVersion: shop.example.com/v1, kind: Coupon, labelSelector: *release}
  placement: {}
---
# Divides one of its Deployments instead. A namespaced policy outranks the one above.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: web
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
