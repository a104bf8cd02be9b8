tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester]}
          reviewer1: {roles: [reviewer]}
          reviewer2: {roles: [reviewer]}
          ops:       {roles: [operator, admin]}
        policy:
          tiers:
            high: {quorum: 2, expires: 24h}
          actions:
            refund:
              rules: [{then: review, tier: high}]
        targets:
          refund:
            timeout: 2s
            http: {url: "PAYMENTS/refunds"}
            verify:
              http:
                url: "PAYMENTS/refunds/{effect_id}"
                present: "status == 200 && body.amount == action.amount"
                absent: "status == 404"
