# yaml-language-server: $schema=../docs/binding.schema.json
# The addresses of an internal ALB, which change as it scales, in an NLB's ip group.
# ELB describes each interface with the end of the load balancer's ARN.
name: internal-alb
sources:
  - networkInterfaces:
      description: ELB app/internal/50dc6c495c0c9188
      port: 443
destinations:
  - targetGroup: internal-alb
