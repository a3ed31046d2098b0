apiVersion: flotilla.dev/v1alpha1
kind: SchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    scores:
      - name: ClusterLocality
        weight: 2
      - name: LeastAllocated
  - schedulerName: thrifty
    filters: ["*", NoOp]
    extenders:
      - name: price
        url: http://127.0.0.1:8900/price
        timeout: 2s
        ignorable: false
        weight: 1
