// Package events defines what Countersign stores: the event types, their
// CloudEvents encoding, digests and signatures. It does no I/O and reads no clock.
//
// The JSON names in this package are the stored format. Members may be added;
// anything that an older process would misread needs a new Format.
package events

import (
	"fmt"
	"strings"
)

// Subject roots of a tenant's stream. They differ so that the server can let a
// pool append to operations and still keep it away from control events.
const (
	LogRoot     = "countersign.log"
	ControlRoot = "countersign.control"
)

// Scope is the tenant and project that an operation belongs to.
type Scope struct {
	Tenant  string `json:"tenant"`
	Project string `json:"project"`
}

func (s Scope) String() string { return s.Tenant + "/" + s.Project }

// Address names one chain of events. For an operation, Handle is the keyed
// digest of its id. A control chain has no project.
type Address struct {
	Scope
	Handle string `json:"handle"`
}

// ControlAddress is the chain of a tenant's policy, principals, keys and pauses.
func ControlAddress(tenant string) Address {
	return Address{Scope: Scope{Tenant: tenant}, Handle: "state"}
}

// IsOperation reports whether the address is an operation's and not a control chain's.
func (a Address) IsOperation() bool { return a.Project != "" }

// Subject is the NATS subject that holds the chain.
func (a Address) Subject() string {
	if !a.IsOperation() {
		return ControlRoot + "." + a.Tenant + "." + a.Handle
	}
	return LogRoot + "." + a.Tenant + "." + a.Project + "." + a.Handle
}

// ParseSubject is the inverse of Address.Subject.
func ParseSubject(subject string) (Address, error) {
	t := strings.Split(subject, ".")
	switch {
	case len(t) == 5 && strings.HasPrefix(subject, LogRoot+".") && t[3] != "":
		return Address{Scope: Scope{Tenant: t[2], Project: t[3]}, Handle: t[4]}, nil
	case len(t) == 4 && strings.HasPrefix(subject, ControlRoot+"."):
		return Address{Scope: Scope{Tenant: t[2]}, Handle: t[3]}, nil
	}
	return Address{}, fmt.Errorf("%q is not the subject of a chain of events", subject)
}

// MaxNameLength bounds the names of tenants, projects, principals, roles, tiers and kinds.
const MaxNameLength = 64

// CheckName refuses a name that could not be one token of a subject or a KV key.
func CheckName(name string) error {
	bad := strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && r != '-' && r != '_'
	})
	if bad || name == "" || len(name) > MaxNameLength {
		return fmt.Errorf("a name has 1 to %d letters, digits, hyphens or underscores", MaxNameLength)
	}
	return nil
}
