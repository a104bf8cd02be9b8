package policy

import (
	"cmp"
	"errors"
	"math"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/invalid"
)

// bucketsPerWindow bounds the size of a budget's record. A bucket counts until
// its last spend leaves the window, so the error is always toward review.
const bucketsPerWindow = 32

// Budget is one action's claim on an allow rule's limit.
type Budget struct {
	Limit
	// Key names the budget within its project. It can hold text from the action: store only its digest.
	Key string
	// Amount is what the action adds to the sum. It is never negative.
	Amount float64
}

// Spend returns the record that follows last, or false if the action does not fit.
func (b *Budget) Spend(last events.BudgetSpent, now time.Time) (events.BudgetSpent, bool) {
	var kept []events.Spend
	count, sum := 1, b.Amount
	for _, s := range last.Spends {
		if now.Sub(s.At) < b.Window.Std() {
			kept, count, sum = append(kept, s), count+s.Count, sum+s.Sum
		}
	}
	if b.Count != 0 && count > b.Count || b.Sum != 0 && sum > b.Sum {
		return last, false
	}
	start := now.Truncate(b.Window.Std() / bucketsPerWindow)
	if len(kept) == 0 || kept[len(kept)-1].At.Before(start) {
		kept = append(kept, events.Spend{})
	}
	bucket := &kept[len(kept)-1]
	bucket.Count++
	bucket.Sum += b.Amount
	if now.After(bucket.At) { // Another process's clock may be ahead.
		bucket.At = now
	}
	return events.BudgetSpent{Spends: kept}, true
}

func (r rule) overflowTier() string { return cmp.Or(r.Budget.Tier, r.Tier) }

func (r *rule) compileBudget() (err error) {
	switch l := r.Budget; {
	case l.Count < 0 || l.Sum < 0 || math.IsNaN(l.Sum) || math.IsInf(l.Sum, 0) || l.Count == 0 && l.Sum == 0:
		return errors.New("a budget needs a count or a sum above zero")
	case (l.Sum != 0) != (l.Of != ""):
		return errors.New("sum and of go together, as in {sum: 10000, of: action.amount}")
	case l.Window <= 0:
		return invalid.At(errors.New("a budget needs a window, such as 24h"), "window")
	}
	if r.of, err = compileOptional(r.Budget.Of); err != nil {
		return invalid.At(err, "of")
	}
	r.per, err = compileOptional(r.Budget.Per)
	return invalid.At(err, "per")
}

func (r rule) budget(kind string, vars expr.Vars) (*Budget, error) {
	if r.Budget == nil {
		return nil, nil
	}
	b := &Budget{Limit: *r.Budget, Key: kind + "/" + r.Name}
	if r.of != nil {
		amount, err := r.of.Number(vars)
		if err == nil && (math.IsNaN(amount) || math.IsInf(amount, 0)) {
			err = errors.New("its amount is not finite")
		}
		if err != nil {
			return nil, r.failed(err)
		}
		b.Amount = max(amount, 0)
	}
	if r.per != nil {
		value, err := r.per.Eval(vars)
		if err != nil {
			return nil, r.failed(err)
		}
		text, err := expr.Text(value)
		if err != nil {
			return nil, r.failed(err)
		}
		b.Key += "/" + text
	}
	return b, nil
}
