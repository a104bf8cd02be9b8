tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester]}
          reviewer1: {roles: [reviewer]}
          ops:       {roles: [operator, auditor, admin]}
        policy:
          tiers:
            money: {quorum: 1, expires: 24h, retention: 90d}
          actions:
            payment:
              rules: [{then: review, tier: money}]
        targets:
          # The program supplies the connector and the verifier. The limits stay here.
          payment: {timeout: 5s, concurrency: 4, dedupe_window: 30d}
