// Package freeport finds ports for the servers of tests and benchmarks that must be told theirs beforehand.
package freeport

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

// The range is below the ports that the system hands out, so no connection takes one before its server starts or restarts.
const first, count = 10_000, 20_000

var (
	mu sync.Mutex
	// claims hold each port's UDP twin until the process ends, which keeps other callers off it, in any process.
	claims []*net.UDPConn
)

// Pick returns a TCP address on loopback. It panics if it finds none.
func Pick() netip.AddrPort {
	mu.Lock()
	defer mu.Unlock()
	var err error
	for range 1000 {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), first+rand.N[uint16](count)) //nolint:gosec // Any port will do.
		var claim *net.UDPConn
		if claim, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address)); err != nil {
			continue
		}
		claims = append(claims, claim)
		var probe *net.TCPListener
		if probe, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address)); err == nil && probe.Close() == nil {
			return address
		}
	}
	panic(err)
}
