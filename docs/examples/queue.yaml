# An object for the scripts in customization.yaml.
apiVersion: example.com/v1
kind: Queue
metadata:
  name: mail
spec:
  workers: 4
  pod:
    spec:
      containers:
        - name: worker
          image: worker:1
          resources: {requests: {cpu: 100m}}
          envFrom: [{configMapRef: {name: mail}}]
