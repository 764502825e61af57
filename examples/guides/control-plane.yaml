name: kube-api
sources:
  - ec2:
      tags: {cluster: prod, role: control-plane}
      port: 6443
destinations:
  - classicLoadBalancer: kube-classic
  - targetGroup: kube-internal
  - targetGroup: kube-public
