name: billing
sources:
  - ec2: {autoScalingGroup: billing, port: 8080}
destinations:
  - targetGroup: billing
    role: arn:aws:iam::222222222222:role/targetsync
    externalId: billing
