// Package config reads countersign.yaml.
//
// A file is either understood in full or refused with its name, a line and the
// cause. Nothing unknown is skipped, and reading touches no secret and no network.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
)

// DefaultFile is the config's name when none is given.
const DefaultFile = "countersign.yaml"

// Config is a checked config file.
type Config struct {
	Listen     Listen            `yaml:"listen"`
	NATS       NATS              `yaml:"nats"`
	Web        Web               `yaml:"web"`
	Extensions Extensions        `yaml:"extensions"`
	Storage    Storage           `yaml:"storage"`
	Audit      Audit             `yaml:"audit"`
	Tenants    map[string]Tenant `yaml:"tenants"`

	source *source
}

// Listen holds the addresses of the embedded NATS server and of HTTP.
type Listen struct {
	NATS string `yaml:"nats"`
	HTTP string `yaml:"http"`
}

// NATS names a server to use instead of the embedded one.
type NATS struct {
	URL      string `yaml:"url"`
	CA       string `yaml:"ca"`
	Replicas int    `yaml:"replicas"`
}

// Extensions says which of the users' own services answer on NATS.
type Extensions struct {
	Authority bool `yaml:"authority"`
	Source    bool `yaml:"source"`
}

// Tenant has a log of its own.
type Tenant struct {
	Projects map[string]Project `yaml:"projects"`
}

// Project is the scope of ids, principals and policy.
type Project struct {
	Principals map[string]Principal `yaml:"principals"`
	// Groups gives roles to the members of the identity provider's groups.
	Groups map[string][]string `yaml:"groups"`
	Policy policy.Document     `yaml:"policy"`
	// RequireJournal keeps an operation from running until its decisions are in the journal.
	RequireJournal bool `yaml:"require_journal"`
	// Targets are named after the action kinds that they serve.
	Targets map[string]targets.Config `yaml:"targets"`
	// Notifications are channels by name.
	Notifications map[string]channel.Config `yaml:"notifications"`
}

// Principal is an events.Principal under its name.
type Principal struct {
	Roles     []string `yaml:"roles"`
	Key       string   `yaml:"key"`
	Conflicts []string `yaml:"conflicts"`
	Disabled  bool     `yaml:"disabled"`
}

// Load reads and checks a file.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return Parse(path, data)
}

// Parse checks the content of a file whose name is used in errors.
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{source: &source{name: name, text: data, lines: map[string]int{}}}
	if err := c.source.decode(data, c); err != nil {
		return nil, err
	}
	c.Listen.NATS = cmp.Or(c.Listen.NATS, "127.0.0.1:4222")
	c.Listen.HTTP = cmp.Or(c.Listen.HTTP, "127.0.0.1:8080")
	c.NATS.Replicas = cmp.Or(c.NATS.Replicas, 1)
	c.Web.fillDefaults()
	if err := c.validate(); err != nil {
		return nil, c.source.locate(err)
	}
	return c, nil
}

// Text is the content that the config was parsed from.
func (c *Config) Text() []byte {
	if c.source == nil {
		return nil
	}
	return c.source.text
}

// Scopes lists every project, in order.
func (c *Config) Scopes() []events.Scope {
	var scopes []events.Scope
	for _, tenant := range slices.Sorted(maps.Keys(c.Tenants)) {
		for _, project := range slices.Sorted(maps.Keys(c.Tenants[tenant].Projects)) {
			scopes = append(scopes, events.Scope{Tenant: tenant, Project: project})
		}
	}
	return scopes
}

// Project returns one project, and whether the file has it.
func (c *Config) Project(scope events.Scope) (Project, bool) {
	p, ok := c.Tenants[scope.Tenant].Projects[scope.Project]
	return p, ok
}

// Locate gives the file and line to an error that was found below a project.
func (c *Config) Locate(scope events.Scope, err error) error {
	return c.source.locate(invalid.At(err, "tenants", scope.Tenant, "projects", scope.Project))
}

// PrincipalList lists the project's principals in order.
func (p Project) PrincipalList() []events.Principal {
	var list []events.Principal
	for _, name := range slices.Sorted(maps.Keys(p.Principals)) {
		entry := p.Principals[name]
		list = append(list, events.Principal{Name: name, Roles: entry.Roles, Key: entry.Key, Conflicts: entry.Conflicts, Disabled: entry.Disabled})
	}
	return list
}

func (c *Config) validate() error {
	switch replicas := c.NATS.Replicas; {
	case replicas != 1 && replicas != 3 && replicas != 5:
		return invalid.At(errors.New("replicas is 1, 3 or 5"), "nats", "replicas")
	case replicas > 1 && c.NATS.URL == "":
		return invalid.At(errors.New("the embedded server has one replica; set nats.url to use a cluster"), "nats", "replicas")
	}
	err := cmp.Or(invalid.At(checkAddress(c.Listen.NATS), "listen", "nats"), invalid.At(checkAddress(c.Listen.HTTP), "listen", "http"))
	if err == nil && len(c.Scopes()) == 0 {
		err = invalid.At(errors.New("the config has no project; add one under tenants.<tenant>.projects"), "tenants")
	}
	return cmp.Or(err, invalid.At(c.Web.validate(), "web"), each(c.Tenants, "tenants", func(_ string, t Tenant) error {
		return each(t.Projects, "projects", func(_ string, p Project) error { return p.validate() })
	}))
}

func (p Project) validate() error {
	compiled, err := policy.Compile(p.Policy)
	if err != nil {
		return invalid.At(err, "policy")
	}
	if err := cmp.Or(p.checkGroups(compiled), p.checkNotifications(compiled)); err != nil {
		return err
	}
	for _, principal := range p.PrincipalList() {
		if err := compiled.CheckPrincipal(principal); err != nil {
			return invalid.At(err, "principals", principal.Name)
		}
	}
	return each(p.Targets, "targets", func(kind string, target targets.Config) error {
		// A worker's file may hold targets alone, since the policy is in the log.
		if _, listed := p.Policy.Actions[kind]; !listed && len(p.Policy.Actions) > 0 {
			return fmt.Errorf("a target is named after its action, and %w", invalid.Undefined("action", kind, p.Policy.Actions))
		}
		return target.Validate()
	})
}

// CheckVerifiers refuses a project in which a tier demands a verifier that neither
// the file nor the host supplies. Only a process that knows its plug-ins can tell.
func (p Project) CheckVerifiers(pluggedIn func(kind string) bool) error {
	compiled, err := policy.Compile(p.Policy)
	if err != nil {
		return invalid.At(err, "policy")
	}
	for _, kind := range compiled.Kinds() {
		if tier := compiled.NeedsVerifier(kind); tier != "" && !p.Targets[kind].HasVerifier() && !pluggedIn(kind) {
			return invalid.At(fmt.Errorf("tier %q requires a verifier; add one under targets.%s.verify", tier, kind), "policy", "actions", kind)
		}
	}
	return nil
}

// each checks the names and the entries of a section, in order.
func each[T any](entries map[string]T, section string, check func(string, T) error) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := events.CheckName(name); err != nil {
			return invalid.At(fmt.Errorf("%q is not a name: %w", name, err), section, name)
		}
		if err := check(name, entries[name]); err != nil {
			return invalid.At(err, section, name)
		}
	}
	return nil
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%q is not a host and a port, such as 127.0.0.1:8080", address)
	}
	return nil
}
