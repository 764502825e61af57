# yaml-language-server: $schema=../docs/binding.schema.json
# Control-plane machines, found by their tags, in a Classic ELB and two NLBs at once.
name: control-plane
sources:
  - ec2:
      tags:
        cluster: prod
        role: control-plane
      port: 6443
destinations:
  - classicLoadBalancer: api-legacy
  - targetGroup: api-internal
  - targetGroup: api-public
