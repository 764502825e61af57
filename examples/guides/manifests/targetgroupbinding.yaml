apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: web, namespace: shop}
spec:
  serviceRef: {name: web, port: http}
  targetGroupName: web-old
  networking:
    ingress:
      - from: [{securityGroup: {groupID: sg-0123456789abcdef0}}]
        ports: [{protocol: TCP, port: 8080}]
