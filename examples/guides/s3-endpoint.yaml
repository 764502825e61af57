name: assets
sources:
  - vpcEndpoint: {id: vpce-0123456789abcdef0, port: 443}
destinations:
  - targetGroup: assets
