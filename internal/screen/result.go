package screen

import (
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// code admits the short identifiers that may also appear in logs and metrics.
var code = regexp.MustCompile(`^[\w.:/@+-]{0,96}$`)

// Result drops what may not be stored from an executor's result. It never fails,
// because the outcome must be stored whatever came with it.
func Result(r events.Result) events.Result {
	if !r.Outcome.Valid() {
		r.Outcome = events.UnknownOutcome
	}
	r.NotProcessed = r.NotProcessed && r.Outcome == events.FailedAfterSend
	dropped := dropCodes(&r.Class, &r.VendorCode)
	dropped = dropTexts(&r.ExternalID, &r.RequestID, &r.URL, &r.ResourceVersion) || dropped
	r.Dropped = dropFields(&r.Fields) || dropped || r.Dropped
	if r.Outcome == events.FailedAfterSend {
		r.Class = events.ClassExecutorFailed
	}
	return r
}

// Verdict does the same for a verifier's verdict. An answer that is not one of the three is unknown.
func Verdict(v events.Verdict) events.Verdict {
	if v.Answer != events.Present && v.Answer != events.Absent {
		v.Answer = events.Unknown
	}
	if !v.Evidence.Valid() {
		v.Evidence = ""
	}
	dropCodes(&v.Reason, &v.Verifier)
	dropTexts(&v.ExternalID)
	dropFields(&v.Fields)
	return v
}

func dropCodes(codes ...*string) (dropped bool) {
	for _, c := range codes {
		if !code.MatchString(*c) {
			*c, dropped = "", true
		}
	}
	return dropTexts(codes...) || dropped
}

func dropTexts(texts ...*string) (dropped bool) {
	for _, text := range texts {
		if Text(*text, MaxReason) != nil {
			*text, dropped = "", true
		}
	}
	return dropped
}

func dropFields(fields *jsontext.Value) (dropped bool) {
	if len(*fields) == 0 {
		*fields = nil
		return false
	}
	kept, err := JSON(*fields, MaxResultFields)
	if err != nil {
		kept = nil
	}
	*fields = kept
	return err != nil
}
