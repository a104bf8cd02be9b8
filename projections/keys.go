package projections

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

// Keys and key filters of a tenant's bucket.
const (
	// CheckpointKey holds the log sequence up to which the other keys are complete.
	CheckpointKey = "checkpoint"
	// OpenKeys matches every open row.
	OpenKeys = "open.>"
)

// FinalStatuses lists the statuses in which an operation can leave the open shelf.
func FinalStatuses() []events.Status {
	return slices.DeleteFunc(events.Statuses(), func(s events.Status) bool {
		return s.InReview() || s == events.StatusApproved || s == events.StatusResuming || s == events.StatusQuarantined
	})
}

// DoneKeys matches a project's finished rows of one status, or of any if it is empty.
func DoneKeys(project string, status events.Status) string {
	if status == "" {
		return "done." + project + ".>"
	}
	return "done." + project + "." + string(status) + ".*"
}

// RefKeys matches the operations that are filed under a reference.
func RefKeys(project, ref string) string { return refKey(project, ref, "*") }

func refKey(project, ref, handle string) string { return "ref." + project + "." + ref + "." + handle }

func rowKey(a events.Address, shelf string) string {
	if shelf == events.ShelfOpen {
		return "open." + a.Project + "." + a.Handle
	}
	return "done." + a.Project + "." + shelf + "." + a.Handle
}

// AddressOf names the operation that a row's or a reference's key is about.
func AddressOf(tenant, key string) (events.Address, error) {
	tokens := strings.Split(key, ".")
	if len(tokens) < 3 {
		return events.Address{}, fmt.Errorf("%q is not the key of an operation", key)
	}
	return events.Address{Scope: events.Scope{Tenant: tenant, Project: tokens[1]}, Handle: tokens[len(tokens)-1]}, nil
}

type rowValue struct {
	Seq uint64 `json:"seq"`
	events.Standing
}

// DecodeRow reads a row as Batch.Writes wrote it.
func DecodeRow(tenant, key string, value []byte) (Row, error) {
	address, err := AddressOf(tenant, key)
	if err != nil {
		return Row{}, err
	}
	var v rowValue
	if err := json.Unmarshal(value, &v); err != nil {
		return Row{}, fmt.Errorf("key %s: %w", key, err)
	}
	return Row{Address: address, Seq: v.Seq, Standing: v.Standing}, nil
}
