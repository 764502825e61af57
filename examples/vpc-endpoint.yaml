# yaml-language-server: $schema=../docs/binding.schema.json
# An S3 interface endpoint, which a networking account owns, behind a load balancer in this account.
name: s3-endpoint
sources:
  - vpcEndpoint: {id: vpce-0123456789abcdef0, port: 443}
    role: arn:aws:iam::222222222222:role/targetsync
destinations:
  - targetGroup: s3-endpoint
