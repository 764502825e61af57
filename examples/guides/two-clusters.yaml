name: web-blue
sources:
  - kubernetes: {cluster: blue, namespace: shop, service: web, port: http}
destinations:
  - targetGroup: web-pods
---
name: web-green
sources:
  - kubernetes: {cluster: green, namespace: shop, service: web, port: http}
destinations:
  - targetGroup: web-pods
