# Countersign reads principals and policy from this file on its first start.
# After that, change them here and run `countersign apply --as ops`.
# Targets are read again whenever the file changes.

listen: {nats: "127.0.0.1:4222", http: "127.0.0.1:8080"}

tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester, executor]}
          reviewer1: {roles: [reviewer]}
          reviewer2: {roles: [reviewer]}
          reviewer3: {roles: [reviewer]}
          ops:       {roles: [operator, auditor, admin]}

        policy:
          tiers:
            # "default" governs the rules that name no tier.
            default: {quorum: 1, expires: 24h, retention: 90d}
            high:    {quorum: 2, expires: 24h, retention: 90d}
          actions:
            refund:
              description: Refund an order. The amount is in cents.
              # The id comes from the action, so an order is refunded once however often an agent asks.
              id: "refund/order-{action.order}"
              summary: "Refund {action.amount} cents on order {action.order}"
              schema:
                type: object
                required: [order, amount]
                properties:
                  order:  {type: string, minLength: 1}
                  amount: {type: integer, minimum: 1}
              rules:
                # Small refunds run at once, until they add up to 50000 in a day.
                - name: small
                  when: "action.amount <= 2000"
                  then: allow
                  budget: {sum: 50000, of: "action.amount", window: 24h, tier: high}
                - {name: large, then: review, tier: high}
            deploy:
              description: A command that the caller runs itself, with `countersign exec`.
              run_by: caller
              rules: [{then: allow}]

        targets:
          # Point this at your own service. It gets a POST of the action, with the effect ID as Idempotency-Key.
          refund:
            timeout: 5s
            http: {url: "http://127.0.0.1:9000/refunds"}
            verify:
              http:
                url: "http://127.0.0.1:9000/refunds/{effect_id}"
                present: "status == 200 && body.amount == action.amount"
                absent: "status == 404"
