// Package natsauth admits callers to the NATS server.
//
// A caller proves that it holds a principal's nkey. It may then publish only
// commands under that principal's name and read only its own inbox, and notices
// if it may read the whole project. A connection whose rights change is closed.
package natsauth

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/policy"
)

const (
	calloutSubject = "$SYS.REQ.USER.AUTH"
	callersAccount = "CALLERS"
	concurrency    = 64
	// answerTimeout is within the server's own, which accounts.conf sets.
	answerTimeout = 4 * time.Second
)

// Callout answers the server's authorization requests.
type Callout struct {
	// Conn is a connection to the callout's account, and Issuer the key that the server trusts.
	Conn    *nats.Conn
	Issuer  nkeys.KeyPair
	Tenants func() map[string]Tenant
	Gate    policy.Gate
	Log     *slog.Logger

	cached atomic.Pointer[directory]
}

// Run admits callers until ctx ends. It calls ready once the server can reach it.
func (c *Callout) Run(ctx context.Context, ready func()) error {
	requests := make(chan *nats.Msg, 4096)
	sub, err := c.Conn.ChanQueueSubscribe(calloutSubject, "callout", requests)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := c.Conn.Flush(); err != nil {
		return err
	}
	ready()

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency + 1)
	group.Go(func() error { return c.sweep(ctx) })
	for {
		select {
		case <-ctx.Done():
			return group.Wait()
		case msg := <-requests:
			group.Go(func() error {
				if err := c.answer(ctx, msg); err != nil {
					c.Log.Error("cannot answer an authorization request", "error", err)
				}
				return nil
			})
		}
	}
}

func (c *Callout) answer(ctx context.Context, msg *nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request, err := jwt.DecodeAuthorizationRequestClaims(string(msg.Data))
	if err != nil {
		return err
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	if response.Jwt, err = c.admit(ctx, request); err != nil {
		response.Error = err.Error() // The server logs it; the caller learns only that it was refused.
	}
	token, err := response.Encode(c.Issuer)
	if err != nil {
		return err
	}
	return msg.Respond([]byte(token))
}

func (c *Callout) admit(ctx context.Context, request *jwt.AuthorizationRequestClaims) (string, error) {
	key := request.ConnectOptions.Nkey
	if !proves(key, request.ClientInformation.Nonce, request.ConnectOptions.SignedNonce) {
		return "", errors.New("the client did not prove that it holds an nkey")
	}
	rights, err := c.rights(ctx, key)
	if err != nil {
		return "", err
	}
	if len(rights.Pub.Allow) == 0 { // To the server, an empty list allows everything.
		return "", errors.New("no principal has this key")
	}
	user := jwt.NewUserClaims(request.UserNkey)
	user.Audience, user.Name, user.Permissions = callersAccount, label(key, rights), rights
	return user.Encode(c.Issuer)
}

// proves checks the signature, which the server leaves to the callout.
func proves(key, nonce, signed string) bool {
	signature, err := base64.RawURLEncoding.DecodeString(signed)
	if err != nil {
		signature, err = base64.StdEncoding.DecodeString(signed) // The server takes both.
	}
	pair, keyErr := nkeys.FromPublicKey(key)
	return err == nil && keyErr == nil && nonce != "" && pair.Verify([]byte(nonce), signature) == nil
}

// directory returns the same value for as long as no tenant's cached state changes.
func (c *Callout) directory(tenants map[string]Tenant) *directory {
	controls := map[string]*policy.Control{}
	for name, tenant := range tenants {
		if control := tenant.CachedControl(); control != nil {
			controls[name] = control
		}
	}
	d := c.cached.Load()
	if d == nil || !maps.EqualFunc(d.controls, controls, func(a, b *policy.Control) bool { return a.Seq == b.Seq }) {
		d = &directory{controls, seatsByKey(controls)}
		c.cached.Store(d)
	}
	return d
}
