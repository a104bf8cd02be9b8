# Stripe refunds. This config is tested against a local stand-in and has not met the live service.
#
#   export STRIPE_API_KEY=...
#   countersign serve --config examples/stripe/countersign.yaml --dir data
#   countersign propose refund --action '{"payment_intent":"pi_123","amount":4200}' --dir data --as agent

tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester]}
          reviewer1: {roles: [reviewer]}
          reviewer2: {roles: [reviewer]}
          ops:       {roles: [operator, auditor, admin]}

        policy:
          tiers:
            high: {quorum: 2, expires: 24h, retention: 90d}
          actions:
            refund:
              description: Refund a payment. The amount is in the currency's smallest unit.
              # One refund a payment. To allow several, add something that tells them apart, such as a return's number.
              id: "refund/{action.payment_intent}"
              summary: "Refund {action.amount} of payment {action.payment_intent}"
              schema:
                type: object
                required: [payment_intent, amount]
                additionalProperties: false
                properties:
                  payment_intent: {type: string, pattern: "^pi_[A-Za-z0-9]+$"}
                  amount: {type: integer, minimum: 1}
                  reason: {enum: [duplicate, fraudulent, requested_by_customer]}
              rules:
                - {when: "action.amount <= 2000", then: allow}
                - {then: review, tier: high}

        targets:
          refund:
            timeout: 30s
            rate: 20
            lag: 1m
            # Stripe may forget an idempotency key after 24 hours.
            dedupe_window: 23h
            backoff: 2s
            http:
              url: "https://api.stripe.com/v1/refunds"
              auth: &key {bearer: {env: STRIPE_API_KEY}}
              form:
                payment_intent: "{action.payment_intent}"
                amount: "{action.amount}"
                reason: "{action.?reason}"
                "metadata[effect_id]": "{effect_id}"
              # 409 (the first request is still running) and 500 (the work may yet complete) stay unknown.
              not_processed: [429]
              refused_if: "status == 200 && body.status in ['failed', 'canceled']"
              keep:
                fields: {status: body.status, amount: body.amount, currency: body.currency}
            verify:
              http:
                # Stripe's search lags and has no refunds, so list those of the payment.
                url: "https://api.stripe.com/v1/refunds?payment_intent={action.payment_intent}&limit=100"
                auth: *key
                list:
                  items: body.data
                  match: "item.metadata != null && item.metadata.?effect_id.orValue('') == effect_id"
                  next: "body.has_more ? body.data[size(body.data) - 1].id : ''"
                  cursor: starting_after
                present: "item.amount == action.amount && !(item.status in ['failed', 'canceled'])"
                keep:
                  fields: {status: item.status, amount: item.amount, currency: item.currency}
