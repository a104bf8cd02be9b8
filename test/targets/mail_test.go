package targets_test

import (
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targettest"
)

func TestAMailServerThatFailsAtTheEnd(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name  string
		fault conformance.Fault
		want  tally
	}{
		{"silent after the dot", conformance.Stall, tally{events.StatusResuming, "unknown_outcome", 1}},
		{"250 and a hang-up", targettest.HangUpAfterYes, tally{events.StatusCompleted, "succeeded", 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := targettest.NewMail(t, "starttls")
			server.Inject(c.fault)
			s := start(t, brisk+`smtp: {`+server.Settings()+`, from: shop@example.com, to: "{action.to}", subject: Refunded, text: Hello}`)
			s.propose("job", "m", `{"to":"ada@example.com"}`)
			op := s.until("m", "settled", func(op api.Operation) bool { return op.Settled })
			s.expect(op, server.Count, c.want)
			if op.Verified || server.Fired() != 1 || op.Receipt.ExternalID != "<"+op.EffectID.Hex()+"@example.com>" {
				t.Errorf("the fault fired %d times for %+v", server.Fired(), op)
			}
		})
	}
}
