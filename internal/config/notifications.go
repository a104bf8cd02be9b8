package config

import (
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/policy"
)

func (p Project) checkNotifications(compiled *policy.Policy) error {
	return each(p.Notifications, "notifications", func(_ string, c channel.Config) error {
		return c.Validate(func(tier string) error {
			// A projector's file may hold channels alone, since the policy is in the log.
			if _, defined := compiled.Tiers[tier]; !defined && tier != policy.DefaultTier && len(p.Policy.Actions) > 0 {
				return invalid.Undefined("tier", tier, compiled.Tiers)
			}
			return nil
		})
	})
}
