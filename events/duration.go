package events

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time that is written as text: "500ms", "24h", "90d".
type Duration time.Duration

const day = 24 * time.Hour

// Std converts to the standard type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// Or is d, or the fallback where d is unset.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == 0 {
		return fallback
	}
	return d.Std()
}

func (d Duration) String() string { return d.Std().String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration reads, and leading whole days.
func (d *Duration) UnmarshalText(text []byte) error {
	invalid := func() error { return fmt.Errorf("%q is not a duration; write one like 30s, 15m, 24h or 90d", text) }
	rest, total := string(text), time.Duration(0)
	if count, after, found := strings.Cut(rest, "d"); found {
		days, err := strconv.ParseUint(count, 10, 16)
		if err != nil {
			return invalid()
		}
		total, rest = time.Duration(days)*day, after
		if rest == "" {
			rest = "0"
		}
	}
	part, err := time.ParseDuration(rest)
	if err != nil || part < 0 || part > math.MaxInt64-total {
		return invalid()
	}
	*d = Duration(total + part)
	return nil
}
