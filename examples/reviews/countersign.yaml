listen: {nats: "127.0.0.1:0", http: "127.0.0.1:0"}
tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester]}
          reviewer1: {roles: [reviewer]}
          reviewer2: {roles: [reviewer]}
          manager:   {roles: [manager]}
          ops:       {roles: [operator, admin]}
        policy:
          tiers:
            default: {quorum: 1, expires: 24h}
            # These two are short only so that the example need not wait.
            brief:   {quorum: 1, expires: 1s}
            urgent:  {quorum: 1, expires: 24h, escalate_after: 1s, escalation: [manager]}
          actions:
            refund:
              rules:
                - {when: "has(action.offer)", then: review, tier: brief}
                - {when: "has(action.urgent)", then: review, tier: urgent}
                - {then: review}
