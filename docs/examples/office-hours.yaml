# Raises the lower bound of autoscaling.yaml on working days, by the clocks of Berlin.
apiVersion: autoscaling.karmada.io/v1alpha1
kind: CronFederatedHPA
metadata:
  name: nginx
spec:
  scaleTargetRef: {apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, name: nginx}
  rules:
    - {name: morning, schedule: 30 7 * * 1-5, timeZone: Europe/Berlin, targetMinReplicas: 9}
    - {name: evening, schedule: 0 19 * * 1-5, timeZone: Europe/Berlin, targetMinReplicas: 3}
