// Package localcluster runs three NATS servers and the pools as processes on one
// machine, from the files in deploy/nats. Every process has a folder with its own
// secrets and no others, as it would on a machine of its own.
package localcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"countersign.example/countersign/deploy"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
)

// Nodes are the servers' names, which are also their folders and are in their certificates.
var Nodes = []string{"nats1", "nats2", "nats3"}

// Pools are the pools' names, which are also their folders and commands.
var Pools = []keys.Name{keys.Service, keys.Projector, keys.Worker, keys.Reconciler}

// Layout is a cluster's folder.
type Layout string

// Path names a file or folder in it.
func (l Layout) Path(parts ...string) string {
	return filepath.Join(string(l), filepath.Join(parts...))
}

// Master is the data folder that holds every key. No process runs on it.
func (l Layout) Master() string { return l.Path("master") }

// CA is the certificate that clients must trust.
func (l Layout) CA() string { return l.Path("master", "ca.pem") }

// Config is the config file that the pools share.
func (l Layout) Config() string { return l.Path("config", config.DefaultFile) }

// Prepare makes the keys, the certificates and each process's folder, and writes
// the config with nats and audit sections. It leaves a prepared folder as it is.
func (l Layout) Prepare(configText string, urls []string) error {
	if _, err := os.Stat(l.Config()); err == nil {
		return nil
	}
	set, err := keys.Init(keys.Folder(l.Master()))
	if err != nil {
		return err
	}
	authority, err := newAuthority()
	if err == nil {
		err = cmp.Or(broker.WriteConfig(l.Master(), set), private.WriteFile(l.CA(), authority.pem))
	}
	if err != nil {
		return err
	}
	for _, node := range Nodes {
		err = errors.Join(err, l.prepareNode(node, authority))
	}
	for _, pool := range Pools {
		err = errors.Join(err, l.preparePool(pool))
	}
	if err = cmp.Or(err, private.WriteFile(l.Path("config", "ca.pem"), authority.pem), os.MkdirAll(l.Path("checkpoints"), 0o700)); err != nil {
		return err
	}
	// Workers must see the checkpoints too, or they could start on a restored log before review-service pauses it.
	const sections = "%s\nnats: {url: %q, ca: ca.pem, replicas: 3}\naudit: {checkpoints: ../checkpoints}\n"
	// The config comes last, because it marks the folder as prepared.
	return private.WriteFile(l.Config(), fmt.Appendf(nil, sections, configText, strings.Join(urls, ",")))
}

func (l Layout) prepareNode(node string, authority *authority) error {
	files, err := readFiles(filepath.Dir(broker.ConfigFile(l.Master())), "accounts.conf", "keys.conf")
	if err != nil {
		return err
	}
	if files["cluster.conf"], err = deploy.NATS.ReadFile("nats/cluster.conf"); err != nil {
		return err
	}
	if files["node.pem"], files["node.key"], err = authority.issue(node); err != nil {
		return err
	}
	files["ca.pem"] = authority.pem
	return private.WriteFolder(l.Path(node), files)
}

func (l Layout) preparePool(pool keys.Name) error {
	names := []string{"public.json"}
	for _, name := range keys.HeldBy(pool) {
		names = append(names, string(name)+".nk")
	}
	files, err := readFiles(keys.Folder(l.Master()), names...)
	if err != nil {
		return err
	}
	return private.WriteFolder(keys.Folder(l.Path(string(pool))), files)
}

func readFiles(folder string, names ...string) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	for _, name := range names {
		if files[name], err = os.ReadFile(filepath.Join(folder, name)); err != nil {
			return nil, err
		}
	}
	return files, nil
}
