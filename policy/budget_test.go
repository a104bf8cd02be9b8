package policy_test

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

func TestBudgetFillsAndRecovers(t *testing.T) {
	p := compile(t)
	var spent events.BudgetSpent
	for i, step := range []struct {
		amount string
		after  time.Duration
		fits   bool
	}{
		{"2000", 0, true},
		{"2000", 0, true},
		{"-2000", 0, true},
		{"1001", 0, false}, // The negative amount gave nothing back.
		{"1000", 0, true},
		{"1", time.Hour - 1, false},
		{"2000", time.Hour, true},
	} {
		var fits bool
		spent, fits = judge(t, p, "refund", `{"order":"1","amount":`+step.amount+`}`).Budget.Spend(spent, now.Add(step.after))
		if fits != step.fits {
			t.Fatalf("step %d: fits is %v", i, fits)
		}
	}
}

func TestBudgetIsKeptPerValue(t *testing.T) {
	p := compile(t)
	other, err := p.Judge("refund", jsontext.Value(small), "other", "", false, now)
	if err != nil || other.Budget.Key == judge(t, p, "refund", small).Budget.Key {
		t.Errorf("two requesters share %+v (%v)", other.Budget, err)
	}
}

func TestNoWindowEverHoldsMoreThanTheBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := policy.Limit{Count: rapid.IntRange(1, 200).Draw(t, "count"), Sum: 2000, Window: events.Duration(time.Hour)}
		var spent events.BudgetSpent
		var admitted []events.Spend
		at, pace := now, rapid.IntRange(1, 900).Draw(t, "pace")
		for range 300 {
			at = at.Add(time.Duration(rapid.IntRange(0, pace).Draw(t, "seconds")) * time.Second)
			budget := policy.Budget{Limit: limit, Amount: float64(rapid.IntRange(0, 100).Draw(t, "amount"))}
			within := func(window time.Duration) bool {
				count, sum := 1, budget.Amount
				for _, s := range admitted {
					if at.Sub(s.At) < window {
						count, sum = count+1, sum+s.Sum
					}
				}
				return count <= limit.Count && sum <= limit.Sum
			}
			var fits bool
			switch spent, fits = budget.Spend(spent, at); {
			case fits && !within(time.Hour):
				t.Fatal("an action slipped past the budget")
			case !fits && within(time.Hour+time.Hour/32):
				t.Fatal("an action was refused although a bucket's slack does not explain it")
			case len(spent.Spends) > 33:
				t.Fatalf("the record has %d buckets", len(spent.Spends))
			case fits:
				admitted = append(admitted, events.Spend{At: at, Sum: budget.Amount})
			}
		}
	})
}

func TestABudgetOfCountsAloneAdmitsItsCount(t *testing.T) {
	budget := judge(t, compile(t, `"sum": 5000, "of": "action.amount"`, `"count": 1`), "refund", small).Budget
	spent, first := budget.Spend(events.BudgetSpent{}, now)
	if _, second := budget.Spend(spent, now); !first || second {
		t.Errorf("the first fits: %v; the second: %v", first, second)
	}
}
