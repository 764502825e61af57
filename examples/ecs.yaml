# yaml-language-server: $schema=../docs/binding.schema.json
# One ECS service with two ports. Each port has its own binding, so each group holds only that port.
name: orders-http
sources:
  - ecs: {cluster: prod, service: orders, container: app, port: 8080}
destinations:
  - targetGroup: orders-http
---
name: orders-grpc
sources:
  - ecs: {cluster: prod, service: orders, container: app, port: 50051}
destinations:
  - targetGroup: orders-grpc
