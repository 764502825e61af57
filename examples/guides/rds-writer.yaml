name: orders-db
sources:
  - dns:
      name: orders.cluster-abc123.us-east-1.rds.amazonaws.com
      port: 5432
      primary: true
destinations:
  - targetGroup: orders-db
