package service

import (
	"fmt"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/review"
)

const lookAndResolve = " Look for the effect ID at the target, then resolve it."

// advise says what to do next, whether waiting is over, and why. It quotes no user text.
func advise(op review.Operation, b api.Brief, recovery events.Recovery, now time.Time) (next api.Next, settled bool, advice string) {
	v, due := op.Current(), op.NextAttemptAt()
	callerIsDue := v.Terms.RunBy == events.RunByCaller && !due.IsZero() && !now.Before(due)
	ended := b.Status != events.StatusApproved && b.Status != events.StatusResuming
	switch {
	case b.Status == events.StatusQuarantined:
		return api.NextVerify, true, "Its history does not verify, so whether it ran is unknown. Check the target, then close it."
	case op.Happened():
		return adviseOnSuccess(op, b)
	case b.Status.InReview():
		return api.NextWait, false, fmt.Sprintf("Waiting for review: %d of %d approvals.", b.Approvals, b.Quorum)
	case ended && op.Tombstone == nil && op.Unaccounted(recovery):
		return api.NextVerify, !op.Waiting() || v.Check.Verdict.Answer != "",
			"It was open when the log lost events, so it may have run. Do not retry; look for the effect ID at the target."
	case ended:
		return api.NextStop, true, ending(op, b.Status)
	case op.AwaitsCheck():
		return api.NextWait, false, "The log has lost events, so the target is being asked whether this already ran."
	case callerIsDue && now.Before(v.Terms.ExpiresAt):
		return api.NextRun, true, "Approved. The caller runs it with begin."
	case b.Status == events.StatusApproved && !b.UnknownSince.IsZero():
		return api.NextWait, false, "Approved, but the target cannot say whether an earlier version took effect." + lookAndResolve
	case b.Status == events.StatusApproved:
		return api.NextWait, false, "Approved, and waiting to be dispatched."
	case v.Effect.State() == ledger.Retrying:
		return api.NextWait, false, "Nothing has taken effect, and it will be tried again."
	case b.UnknownSince.IsZero():
		return api.NextWait, false, "The call is under way."
	case !due.IsZero() && now.Before(v.Terms.ExpiresAt):
		return api.NextWait, false, "The target shows no effect and deduplicates, so it will be sent again."
	}
	const unknown = "The outcome is unknown: do not retry. "
	switch verdict := v.Effect.Verdict; {
	case verdict.Reason == events.ReasonNoVerifier:
		return api.NextVerify, true, unknown + "This kind has no verifier." + lookAndResolve
	case verdict.Reason == events.ReasonTargetChanged:
		return api.NextVerify, true, unknown + "The target's address has changed since the call." + lookAndResolve
	case verdict.Reason == ledger.ReasonRunUnsealed:
		return api.NextVerify, false, unknown + "The target shows the effect, but its run is not sealed. Seal the run."
	case strings.HasPrefix(verdict.Reason, "run_"):
		return api.NextVerify, true, unknown + "The target shows the effect, but its run's journal does not bear it out." + lookAndResolve
	case verdict.Answer == events.Absent:
		return api.NextVerify, true, unknown + "The target shows no effect. If that is right, resolve it as not having happened, then reopen it."
	}
	return api.NextVerify, false, unknown + "The target is being asked. If it cannot say, look for the effect ID there, then resolve it."
}

func adviseOnSuccess(op review.Operation, b api.Brief) (next api.Next, settled bool, advice string) {
	switch effect := telling(op).Effect; {
	case !effect.ContradictedAt.IsZero():
		return api.NextVerify, true, "A late outcome or verdict contradicts how this was settled." + lookAndResolve
	case !b.UnknownSince.IsZero():
		return api.NextVerify, true, "It was reported done, but the target does not confirm it. Do not retry." + lookAndResolve
	case effect.Confirming():
		return api.NextSkip, false, "Done. The target has yet to confirm it."
	case effect.Verified:
		return api.NextSkip, true, "Done, and verified at the target."
	case op.Imported != nil:
		return api.NextSkip, true, "Done by an earlier system."
	case effect.Attested != "":
		return api.NextSkip, true, "Done, on an operator's word."
	}
	return api.NextSkip, true, "Done. This kind has no verifier."
}

func ending(op review.Operation, status events.Status) string {
	const again = " Reopen it to ask again."
	v := op.Current()
	switch {
	case status == events.StatusRejected:
		return "Rejected by " + v.Ending.By + "." + again
	case status == events.StatusCanceled:
		return "Canceled by " + v.Ending.By + "." + again
	case status == events.StatusExpired:
		return "It expired before it ran." + again
	case op.RanUnrecorded && status == events.StatusBlocked:
		return "Another version of it took effect in a part of the log that was lost. Do not retry."
	case status == events.StatusBlocked && v.Denial.Cause == events.CauseRequesterIneligible:
		return "Blocked: " + causeText(v.Denial) + ". An operator can reopen it for another requester."
	case status == events.StatusBlocked:
		return "Blocked: " + causeText(v.Denial) + "." + again
	case status == events.StatusTombstoned:
		return "Deleted."
	case v.Effect.Attested == ledger.AttestedDidNot:
		return "It did not happen, on an operator's word." + again
	case v.Effect.Outcome() == events.FailedBeforeSend:
		return "The target could not be reached, and nothing was sent." + again
	}
	return "The target refused it." + again
}

func causeText(d events.Denied) string {
	switch d.Cause {
	case events.CausePolicyReplaced:
		return "the policy for this kind has changed"
	case events.CauseActionWithdrawn:
		return "the policy no longer lists this kind"
	case events.CauseRequesterIneligible:
		return d.Principal + " may no longer request it"
	case events.CauseApproverIneligible:
		return d.Principal + " may no longer approve it"
	case events.CauseAlreadyHappened:
		return "an earlier attempt took effect at the target"
	case events.CauseResendUnsafe:
		return "it could not safely be sent again"
	case events.CauseAuthorityRefused:
		return "the authority refuses it"
	}
	return string(d.Cause)
}
