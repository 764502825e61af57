# yaml-language-server: $schema=../docs/binding.schema.json
# Three servers in a data centre, behind a target group of type ip.
name: billing
sources:
  - id: data-centre
    static:
      port: 8443
      targets:
        - 192.168.10.11
        - 192.168.10.12
        - 192.168.20.11:9443
destinations:
  - targetGroup: billing
