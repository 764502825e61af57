# A patch for a Deployment whose container is named web.
apiVersion: apps/v1
kind: Deployment
spec:
  minReadySeconds: 90
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - name: web
          lifecycle:
            preStop:
              sleep: {seconds: 60}
