name: web
sources:
  - kubernetes: {cluster: prod, namespace: shop, service: web, port: http}
destinations:
  - targetGroup: web-pods
