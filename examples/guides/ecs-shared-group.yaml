name: cart-next
sources:
  - ecs: {cluster: prod, service: cart-next, container: app, port: 8080}
destinations:
  - targetGroup: cart
