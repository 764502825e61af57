name: partner-api
sources:
  - dns: {name: api.partner.example.com, port: 443}
destinations:
  - targetGroup: partner-api
policy:
  foreign: adopt
