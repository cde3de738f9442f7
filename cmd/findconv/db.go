package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/workload"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func dbCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "db",
		Short: "List, export, import or clean the user's databases",
		Long: `Manage the find and perf databases under FINDCONV_CACHE_DIR. Tune on one machine and export;
on the others, import the file or name it in FINDCONV_SYSTEM_DB.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the records", Args: cobra.NoArgs, RunE: listRecords},
		&cobra.Command{
			Use: "export [FILE]", Short: "Write the records to one file, or to standard output",
			Args: cobra.MaximumNArgs(1), RunE: exportRecords,
		},
		&cobra.Command{
			Use: "import FILE", Short: "Add the records of an exported file; - is standard input",
			Args: cobra.ExactArgs(1), RunE: importRecords,
		},
		&cobra.Command{
			Use: "clean", Short: "Delete the records, and keep the compiled kernels", Args: cobra.NoArgs,
			RunE: cleanRecords,
		},
	)
	return cmd
}

func userDB() db.Dir { return db.Dir(config.Get().CacheDir) }

func readRecords(cmd *cobra.Command) ([]db.Record, error) {
	records, unread, err := userDB().Records()
	if unread > 0 {
		tell(cmd, "left out %d files that are damaged, or from a newer release", unread)
	}
	return records, err
}

func listRecords(cmd *cobra.Command, _ []string) error {
	records, err := readRecords(cmd)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		tell(cmd, "no records in %s", userDB())
		return nil
	}
	t := newTable(cmd.OutOrStdout(), "DB", "DEVICE", "PROBLEM", "SOLVER", "PARAMS", "MS", "STATUS")
	for _, r := range records {
		d := r.Key.Device
		for i, e := range r.Entries {
			if r.Kind == db.Find && i > 0 && e.Status != db.Wrong {
				continue
			}
			t.row(r.Kind, fmt.Sprintf("%s (%s, %d)", d.Model, d.Target, d.Threads), r.Key.Problem(),
				e.Solver, cmp.Or(e.Params, "-"), fmt.Sprintf("%.4f", milliseconds(e.Time)), e.Status)
		}
	}
	return t.Flush()
}

func exportRecords(cmd *cobra.Command, args []string) error {
	records, err := readRecords(cmd)
	if err != nil {
		return err
	}
	data := db.Export(records)
	switch {
	case len(data) > db.MaxExportBytes:
		return errors.Errorf("%d records take %d MiB: the limit is %d MiB",
			len(records), len(data)>>20, db.MaxExportBytes>>20)
	case len(args) == 0 || args[0] == "-":
		_, err = cmd.OutOrStdout().Write(data)
	default:
		err = os.WriteFile(args[0], data, 0o666)
	}
	if err == nil {
		tell(cmd, "exported %d records", len(records))
	}
	return err
}

func importRecords(cmd *cobra.Command, args []string) error {
	records, err := readInput(cmd, args[0], func(r io.Reader) ([]db.Record, error) {
		data, err := io.ReadAll(workload.Text(r, db.MaxExportBytes))
		if err != nil {
			return nil, err
		}
		return db.ParseExport(data)
	})
	if err != nil {
		return err
	}
	newer := 0
	for _, r := range records {
		switch err := cmp.Or(cmd.Context().Err(), userDB().Put(r)); {
		case errors.Is(err, db.ErrNewer):
			newer++
		case err != nil:
			return err
		}
	}
	tell(cmd, "imported %d records into %s", len(records)-newer, userDB())
	if newer > 0 {
		return exitError{exitPartial, errors.Errorf("left out %d records, for which a newer release has files", newer)}
	}
	return nil
}

func cleanRecords(cmd *cobra.Command, _ []string) error {
	removed, newer, err := userDB().Clean()
	if err != nil {
		return err
	}
	tell(cmd, "removed %d files from %s", removed, userDB())
	if newer > 0 {
		tell(cmd, "kept %d files of a newer release", newer)
	}
	return nil
}
