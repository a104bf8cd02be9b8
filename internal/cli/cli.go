// Package cli is the countersign command: a thin face on the Go client, and the
// commands that run a server. It prints text for people and, with --json, the
// service's own replies for programs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/alecthomas/kong"

	"countersign.example/countersign/api"
)

// Globals are the flags and streams that every command has.
type Globals struct {
	Dir     string        `default:"data" env:"COUNTERSIGN_DIR" help:"Data folder of a local server." placeholder:"DIR"`
	As      string        `env:"COUNTERSIGN_AS" help:"Act as this principal of the local server." placeholder:"NAME"`
	Tenant  string        `env:"COUNTERSIGN_TENANT" help:"Tenant, where there are several."`
	Project string        `env:"COUNTERSIGN_PROJECT" help:"Project, where there are several."`
	URL     string        `env:"COUNTERSIGN_URL" help:"NATS URL of a remote server."`
	Creds   string        `env:"COUNTERSIGN_CREDS" help:"Credentials file, instead of --as." placeholder:"FILE"`
	CA      string        `name:"ca" env:"COUNTERSIGN_CA" help:"Certificate authority of the server's TLS certificate." placeholder:"FILE"`
	Wait    time.Duration `default:"15s" help:"How long to wait for an answer to one command."`
	JSON    bool          `help:"Print JSON."`

	In  io.Reader `kong:"-"`
	Out io.Writer `kong:"-"`
	Err io.Writer `kong:"-"`
}

type root struct {
	Globals

	Serve   ServeCmd   `cmd:"" group:"Run" help:"Run every role, with an embedded NATS server by default."`
	Keys    KeysCmd    `cmd:"" group:"Run" help:"Manage a deployment's keys."`
	Backup  backupCmd  `cmd:"" group:"Run" help:"Save the logs and keys, while the deployment runs."`
	Restore restoreCmd `cmd:"" group:"Run" help:"Load a backup, and pause dispatch until it is recovered."`
	Doctor  doctorCmd  `cmd:"" group:"Run" help:"Check the keys, server, pools, storage and logs."`

	Demo       demoCmd       `cmd:"" group:"Try" help:"Approve a refund, kill its worker mid-call, and count the refunds."`
	DemoWorker demoWorkerCmd `cmd:"" hidden:""`
	Bench      benchCmd      `cmd:"" group:"Try" help:"Time the main job on a throwaway store."`

	Propose proposeCmd `cmd:"" group:"Ask" help:"Propose an action."`
	Await   awaitCmd   `cmd:"" group:"Ask" help:"Wait for the outcome; exit 0 only if the effect is confirmed."`
	Exec    execCmd    `cmd:"" group:"Ask" help:"Run a command at most once, after any review that it needs."`
	Begin   beginCmd   `cmd:"" group:"Ask" help:"Learn the next step of a caller-run operation."`
	Renew   renewCmd   `cmd:"" group:"Ask" help:"Extend the lease of your attempt."`
	Finish  finishCmd  `cmd:"" group:"Ask" help:"Report the outcome of your attempt."`
	Runs    runCmd     `cmd:"" name:"run" group:"Ask" help:"Mark attempts in a run's journal, and seal it."`
	Cancel  cancelCmd  `cmd:"" group:"Ask" help:"Withdraw an operation before dispatch."`
	Reopen  reopenCmd  `cmd:"" group:"Ask" help:"Ask again after an operation ended without an effect."`
	MCP     mcpCmd     `cmd:"" name:"mcp" group:"Ask" help:"Offer the action kinds to a model as MCP tools, over stdio."`
	Convert convertCmd `cmd:"" group:"Ask" help:"Turn an outside rule engine's result into a proposal."`

	Link     linkCmd     `cmd:"" group:"Review" help:"Print a one-time link that signs you in to the inbox."`
	List     listCmd     `cmd:"" group:"Review" help:"List operations, oldest first."`
	Get      getCmd      `cmd:"" group:"Review" help:"Show an operation."`
	History  historyCmd  `cmd:"" group:"Review" help:"Show an operation's events."`
	Claim    claimCmd    `cmd:"" group:"Review" help:"Show that you are on a review."`
	Approve  approveCmd  `cmd:"" group:"Review" help:"Vote for the version that you saw."`
	Reject   rejectCmd   `cmd:"" group:"Review" help:"Vote against, which ends the review."`
	Edit     editCmd     `cmd:"" group:"Review" help:"Replace the action, voiding all votes."`
	Escalate escalateCmd `cmd:"" group:"Review" help:"Hand a review to the tier's escalation roles."`
	View     viewCmd     `cmd:"" group:"Review" help:"Read sensitive content, on the record."`

	Unknowns   unknownsCmd   `cmd:"" group:"Operate" help:"List unknown outcomes, oldest first, with what to do."`
	Verify     verifyCmd     `cmd:"" group:"Operate" help:"Have the target asked again now."`
	Resolve    resolveCmd    `cmd:"" group:"Operate" help:"Attest whether effects in doubt happened."`
	Compensate compensateCmd `cmd:"" group:"Operate" help:"Propose the operation that undoes a success."`
	Pause      pauseCmd      `cmd:"" group:"Operate" help:"Pause dispatch, or lift a pause."`
	Ledger     ledgerCmd     `cmd:"" group:"Operate" help:"Look up and import receipts."`
	Recovery   recoveryCmd   `cmd:"" group:"Operate" help:"Go on after the log has lost events."`
	Close      closeCmd      `cmd:"" group:"Operate" help:"End a quarantine."`

	Hold   holdCmd   `cmd:"" group:"Keep" help:"Start or lift a legal hold."`
	Delete deleteCmd `cmd:"" group:"Keep" help:"Hide an operation behind a tombstone."`
	Purge  purgeCmd  `cmd:"" group:"Keep" help:"Erase a deleted operation's content."`
	Erase  eraseCmd  `cmd:"" group:"Keep" help:"Erase every operation of a source receipt or subject."`
	Export exportCmd `cmd:"" group:"Keep" help:"Export an operation and its events as JSON."`
	Audit  auditCmd  `cmd:"" group:"Keep" help:"Export and verify a tenant's whole log, and list its decisions."`

	Apply     applyCmd     `cmd:"" group:"Govern" help:"Apply the config's policy and principals."`
	Policy    PolicyCmd    `cmd:"" group:"Govern" help:"Try a policy offline."`
	Principal principalCmd `cmd:"" group:"Govern" help:"List, add and revoke principals."`
	Token     tokenCmd     `cmd:"" group:"Govern" help:"Issue, list and revoke bearer tokens for the HTTP API."`
	Describe  describeCmd  `cmd:"" group:"Govern" help:"Show your roles, the action kinds and any pauses."`
}

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// shown is an error after the command has printed its reply, so --json adds no second document.
type shown struct{ error }

// Main runs the command line and returns the exit code.
func Main(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	cli := root{Globals: Globals{In: in, Out: out, Err: errOut}}
	exited := false
	parser := kong.Must(&cli, kong.Name("countersign"), kong.Writers(out, errOut), kong.Exit(func(int) { exited = true }),
		kong.Description("Review what agents want to do, run it once, and keep the record."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}), kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	switch {
	case exited:
		return 0
	case err != nil:
		cli.report(&api.Error{Code: "usage", Message: err.Error() + "; see countersign --help"})
		return exitUsage
	}
	if err := command.Run(&cli.Globals); err != nil {
		cli.report(err)
		return exitFailed
	}
	return 0
}

func (g *Globals) report(err error) {
	refusal, refused := errors.AsType[*api.Error](err)
	if _, printed := errors.AsType[shown](err); g.JSON && !printed {
		if !refused {
			refusal = &api.Error{Code: "failed", Message: err.Error()}
		}
		_ = g.printJSON(api.Failure{Error: refusal}) // The error also goes to the other stream.
	}
	_, _ = fmt.Fprintln(g.Err, "countersign:", printableLines(err.Error()))
	if refused && refusal.Existing != nil && !g.JSON {
		printOperation(g.Err, *refusal.Existing)
	}
}
