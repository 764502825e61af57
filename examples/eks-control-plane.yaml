# yaml-language-server: $schema=../docs/binding.schema.json
# A private EKS API server behind an NLB, for example to offer it over PrivateLink.
name: prod-api
sources:
  - eksControlPlane: {cluster: prod}
destinations:
  - targetGroup: prod-api
