# GitHub issues. This config is tested against a local stand-in and has not met the live service.
# Replace acme/support in both URLs with your repository.
#
#   export GITHUB_TOKEN=...
#   countersign serve --config examples/github/countersign.yaml --dir data
#   countersign propose issue --action '{"case":"1042","title":"Login fails","body":"Steps..."}' --dir data --as agent

tenants:
  acme:
    projects:
      support:
        principals:
          agent:     {roles: [requester]}
          reviewer1: {roles: [reviewer]}
          ops:       {roles: [operator, auditor, admin]}

        policy:
          tiers:
            public: {quorum: 1, expires: 72h, retention: 90d}
          actions:
            issue:
              description: Open an issue for a support case.
              id: "issue/case-{action.case}"
              summary: "Open the issue: {action.title}"
              schema:
                type: object
                required: [case, title, body]
                additionalProperties: false
                properties:
                  case:   {type: string, minLength: 1}
                  title:  {type: string, minLength: 1, maxLength: 256}
                  body:   {type: string, maxLength: 65000}
                  labels: {type: array, items: {type: string}}
              rules: [{then: review, tier: public}]

        targets:
          # GitHub has no idempotency key, so there is no dedupe window and an issue is never resent.
          issue:
            timeout: 30s
            concurrency: 1
            rate: 1
            lag: 1m
            backoff: 1m
            http:
              url: "https://api.github.com/repos/acme/support/issues"
              auth: &token {bearer: {env: GITHUB_TOKEN}}
              headers: &headers {Accept: application/vnd.github+json, X-GitHub-Api-Version: "2022-11-28"}
              json:
                title: "{action.title}"
                # The marker is in the body because GitHub drops labels silently when the token may not set them.
                body: "{action.body}\n\n<!-- countersign {effect_id} -->"
                labels: "{action.?labels}"
              # Rate limits come as either status.
              not_processed: [403, 429]
              keep:
                external_id: body.number
                url: body.html_url
                request_id: "headers['x-github-request-id']"
                vendor_code: "body.errors[0].code"
                fields: {number: body.number, url: body.html_url}
            verify:
              http:
                # Search lags, so read the list: newest first, closed issues too.
                url: "https://api.github.com/repos/acme/support/issues?state=all&sort=created&direction=desc&per_page=100"
                auth: *token
                headers: *headers
                list:
                  items: body
                  match: >-
                    !has(item.pull_request) && item.body != null &&
                    item.body.contains('<!-- countersign ' + effect_id + ' -->')
                  next: link
                  # The margin allows for the difference between GitHub's clock and ours.
                  until: "timestamp(item.created_at) < first_attempt_at - duration('10m')"
                present: "item.title == action.title.trim() && item.body.contains(action.body.trim())"
                keep:
                  external_id: item.number
                  fields: {number: item.number, url: item.html_url}
