// Package describe puts an operation in the terms of those who are asked about
// it: the authority, a connector and a verifier.
package describe

import (
	"countersign.example/countersign/connectors"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
	"countersign.example/countersign/verifiers"
)

// Case is the current version, for an authority to rule on.
func Case(op review.Operation) policy.Case {
	v := op.Current()
	return policy.Case{
		Scope: op.Address.Scope, ID: op.ID, Kind: op.Kind, Action: v.Action, Requester: op.Requester,
		Subjects: op.Subjects, Terms: v.Terms, Voters: v.Voters(), Escalated: v.Escalated, FormerRequesters: op.FormerRequesters,
	}
}

// Effect is a version's latest attempt, for a connector. The action is a copy,
// so that a host's code cannot change the cached operation.
func Effect(op review.Operation, v *review.Version) connectors.Effect {
	effect := connectors.Effect{
		Scope: op.Address.Scope, ID: op.ID, Kind: op.Kind,
		EffectID: v.EffectID, Action: v.Action.Clone(), Attempt: len(v.Effect.Attempts),
	}
	if effect.Attempt > 0 {
		effect.FirstAttemptAt = v.Effect.Attempts[0].StartedAt
	}
	return effect
}

// Query is the question whether a version took effect, for a verifier.
func Query(op review.Operation, v *review.Version) verifiers.Query {
	return verifiers.Query{Effect: Effect(op, v), Result: v.Effect.Last().Result}
}
