version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    gosec:
      # Operators name the files that this program reads.
      excludes: [G304, G703]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: this package has no clock; take the time as an argument
    depguard:
      rules:
        pure:
          files: ["**/events/*.go", "**/ledger/*.go", "**/review/*.go", "**/projections/*.go", "!$test"]
          deny:
            - {pkg: context, desc: pure packages take no context}
            - {pkg: os, desc: pure packages do no I/O}
            - {pkg: net, desc: pure packages do no I/O}
            - {pkg: log, desc: pure packages do no I/O}
            - {pkg: github.com/nats-io/nats.go, desc: pure packages do no I/O}
            - {pkg: math/rand, desc: pure packages have no randomness}
            - {pkg: crypto/rand, desc: pure packages have no randomness}
        events:
          files: ["**/events/*.go", "!$test"]
          deny:
            - {pkg: countersign.example/countersign, desc: imports point toward events}
        ledger:
          files: ["**/ledger/*.go", "**/projections/*.go", "!$test"]
          list-mode: lax
          allow: [countersign.example/countersign/events]
          deny:
            - {pkg: countersign.example/countersign, desc: the ledger and the projections rest on events alone}
        review:
          files: ["**/review/*.go", "!$test"]
          list-mode: lax
          allow: [countersign.example/countersign/events, countersign.example/countersign/ledger]
          deny:
            - {pkg: countersign.example/countersign, desc: the review rests on events and the ledger alone}
        policy:
          files: ["**/policy/*.go", "!$test"]
          list-mode: lax
          allow:
            - countersign.example/countersign/events
            - countersign.example/countersign/internal/expr
            - countersign.example/countersign/internal/invalid
            - countersign.example/countersign/internal/screen
          deny:
            - {pkg: countersign.example/countersign, desc: "the policy knows events, not reviews or roles"}
        edges:
          files: ["**/api/*.go", "**/client/*.go", "**/connectors/**", "**/verifiers/**", "!$test"]
          deny:
            - {pkg: countersign.example/countersign/internal/store, desc: callers and targets never touch the log}
            - {pkg: countersign.example/countersign/internal/eventlog, desc: callers and targets never touch the log}
            - {pkg: countersign.example/countersign/internal/service, desc: callers and targets never touch a role}
            - {pkg: countersign.example/countersign/host, desc: nothing below the host imports it}
        roles:
          files: ["**/internal/service/*.go", "**/internal/worker/*.go", "**/internal/reconciler/*.go", "**/internal/projector/*.go", "**/internal/store/*.go", "!$test"]
          deny:
            - {pkg: countersign.example/countersign/host, desc: nothing below the host imports it}
            - {pkg: countersign.example/countersign/internal/config, desc: "the host reads the config, and hands a role its parts"}
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(events|ledger|review|projections|policy)/[^/]+\.go$
      - linters: [forbidigo, gosec, gocognit]
        path: _test\.go$

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
