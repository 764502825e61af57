# yaml-language-server: $schema=../docs/binding.schema.json
# A database behind a Network Load Balancer. The group, of type ip, follows the name's addresses.
name: orders
sources:
  - dns:
      name: orders.db.example.com
      port: 5432
destinations:
  - targetGroup: orders-ip
