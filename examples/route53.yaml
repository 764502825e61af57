# yaml-language-server: $schema=../docs/binding.schema.json
# A name with more multivalue records than the eight that fit in a DNS answer.
name: search
sources:
  - route53:
      zone: internal.example.com
      name: search.internal.example.com
      port: 9200
destinations:
  - targetGroup: search-ip
