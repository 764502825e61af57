version: "2"

run:
  build-tags: [integration, release]
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - forcetypeassert
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The defaults, less ST1005: errors here begin with names such as Route 53 and Service.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [forcetypeassert, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/targetsync/targetsync]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
