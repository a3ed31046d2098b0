# Changes to any Deployment of this namespace reach member1 first. They go on only once they have
# been healthy there for a minute and somebody approves, and then to one cluster at a time.
apiVersion: flotilla.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: careful
spec:
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
  stages:
    - name: canary
      clusterAffinity:
        clusterNames: [member1]
      soakSeconds: 60
      deadlineSeconds: 120
    - name: production
      requiresApproval: true
      maxConcurrent: 1
  onFailure: Rollback
