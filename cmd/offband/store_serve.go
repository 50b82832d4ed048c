package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/offband-format/offband/store"
)

func newServe() *cobra.Command {
	var config store.Config
	var untilEOF bool
	c := &cobra.Command{
		Use:   "serve",
		Short: "Run a shared-memory store",
		Long: `Run a shared-memory store until interrupted. Once clients can connect, it prints its address.

Only the user who runs it can connect.`,
		Example: "  offband serve --memory 8GiB --directory ~/objects",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if untilEOF && !c.Flags().Changed("address") {
				config.Address = ""
			}
			stop := make(chan os.Signal, 1)
			signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
			defer signal.Stop(stop)
			signal.Ignore(syscall.SIGPIPE) // whoever started it may be gone, and it must still clean up
			server, err := store.Serve(config)
			if err != nil {
				return err
			}
			fmt.Fprintln(c.OutOrStdout(), server.Address())
			var eof chan struct{}
			if untilEOF {
				eof = make(chan struct{})
				go func() {
					_, _ = io.Copy(io.Discard, c.InOrStdin()) // an error ends the input as well
					close(eof)
				}()
			}
			select {
			case <-stop:
			case <-eof:
			case <-server.Done():
			}
			return server.Close()
		},
	}
	flags := c.Flags()
	addressFlag(c, &config.Address)
	flags.Var((*byteSize)(&config.Memory), "memory", "size of the arena (default: a third of the machine's or cgroup's memory)")
	flags.StringVar(&config.Directory, "directory", "", "where to keep durable and spilled objects (default: spill to the temporary directory)")
	flags.Var((*byteSize)(&config.Disk), "disk", "limit on the size of those files (default: none)")
	flags.DurationVar(&config.Idle, "idle", 0, "how long to keep unused memory for the next object (default 2s)")
	flags.DurationVar(&config.Linger, "linger", 0, "end after this long with no client (default: never)")
	flags.BoolVar(&untilEOF, "until-eof", false, "be private to a parent process: take a fresh address, and end when standard input does")
	return c
}
