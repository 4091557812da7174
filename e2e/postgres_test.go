//go:build linux

package e2e

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// postgres is a server of Debian's PostgreSQL.
type postgres struct {
	*harness.Process
	t            *testing.T
	bin, data    string
	address, url string
	user         *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses
}

func startPostgres(t *testing.T) *postgres {
	installed(t, "pg_ctlcluster")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // the pattern is valid
	data, err := os.MkdirTemp("/tmp", "postgres")          //nolint:usetesting // another user cannot enter the test's own folder
	harness.Must(t, "make a folder", err)
	t.Cleanup(func() { _ = os.RemoveAll(data) })
	p := &postgres{t: t, bin: found[len(found)-1], data: data, address: harness.FreeAddress(t)}
	p.url = "postgres://test@" + p.address + "/postgres?sslmode=disable"
	if os.Getuid() == 0 {
		const nobody = 65534
		p.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		harness.Must(t, "hand the folder over", os.Chown(data, nobody, nobody))
	}
	if out := harness.Finish(t, p.command("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")); out.Code != 0 {
		t.Fatalf("initdb: %+v", out)
	}
	p.start()
	t.Cleanup(p.crash)
	return p
}

func (p *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), append(args, "-D", p.data)...) //nolint:noctx // crash ends it with its children
	cmd.Dir, cmd.SysProcAttr = p.data, &syscall.SysProcAttr{Credential: p.user, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

func (p *postgres) start() {
	host, port, _ := strings.Cut(p.address, ":")
	p.Process = harness.Start(p.t, "postgres", p.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off"))
	p.AwaitLine("its start", func(line string) bool { return strings.Contains(line, "ready to accept connections") })
}

// crash ends the server without a checkpoint, so that its next start is a recovery.
func (p *postgres) crash() {
	if p.Running() {
		p.Signal(syscall.SIGQUIT)
		p.Wait()
	}
}

func (p *postgres) table() (resultTable, error) {
	ctx := p.t.Context()
	db, err := pgx.Connect(ctx, p.url)
	if err != nil {
		return nil, err
	}
	defer db.Close(ctx)
	rows, _ := db.Query(ctx, "SELECT pipeline, key, window_start, window_end, value::text FROM wasmark_results") // ForEachRow has the error
	table := resultTable{}
	var pipeline, key, value string
	var start, end time.Time
	_, err = pgx.ForEachRow(rows, []any{&pipeline, &key, &start, &end, &value}, func() error {
		table[rowName(pipeline, key, start, end)] = value
		return nil
	})
	return table, err
}

func TestThePostgresExampleOutlivesKills(t *testing.T) {
	t.Parallel()
	db := startPostgres(t)
	example := filepath.Join(t.TempDir(), "postgres")
	build := harness.Command(t, "go", "build", "-C", harness.Root(t), "-o", example, "./configs/postgres")
	build.Env = os.Environ()
	if out := harness.Finish(t, build); out.Code != 0 {
		t.Fatalf("go build: %+v", out)
	}
	job := variant(t, countJob(t, "late: {allowed: 1h, subject: out.late}"), "tumbling, size: 10s", "session, gap: 10s")
	host := harness.Serve(t, job)
	client := inputClient(t, host.NATS)
	consume := func() *harness.Process {
		cmd := harness.Command(t, example, "OUT", ">")
		cmd.Env = append(cmd.Env, "DATABASE_URL="+db.url, "NATS_URL="+host.NATS)
		consumer := harness.Start(t, "the example", cmd)
		consumer.AwaitLine("its start", func(line string) bool { return strings.Contains(line, "reading OUT") })
		return consumer
	}

	// In each round, every key has two sessions, which a late event then joins.
	const rounds, keys = 6, 400
	want := resultTable{}
	key := func(i int) string { return fmt.Sprint("it's ", i, strings.Repeat("long", 2000*(i/(keys-1)))) }
	client.Info("OUT")
	for round := range rounds {
		var events []string
		for _, second := range []int{0, 16, 50, 8} {
			for i := range keys {
				events = append(events, event(round*100+second, key(i)))
			}
		}
		for i := range keys {
			want[fmt.Sprintf("count %s %d %d", key(i), round*100, round*100+26)] = `{"n":3}`
			want[fmt.Sprintf("count %s %d %d", key(i), round*100+50, round*100+60)] = `{"n":1}`
		}
		consumer := consume()
		before, _ := db.table()
		client.Publish("in.a", events...)
		harness.Eventually(t, func() error {
			if table, err := db.table(); err != nil || maps.Equal(table, before) {
				return errors.Join(err, errors.New("nothing new is stored"))
			}
			return nil
		})
		if round%2 == 1 {
			db.crash()
			db.start()
		}
		consumer.Kill()
	}
	client.Publish("in.a", event(10_000, "clock"), event(1, "too late"))
	consume()
	awaitRows := func() {
		t.Helper()
		harness.Eventually(t, func() error {
			table, err := db.table()
			return cmp.Or(err, table.differsFrom(want))
		})
	}
	awaitRows()

	o := newOperator(t, host, "count")
	o.does("apply --wait -f", variant(t, job, "key: k,", `key: k, where: "t < 50 or t > 99",`))
	o.does("recompute ¤ --from 1970-01-01 --to 1970-01-01T00:01:30Z").has(fmt.Sprint(keys, " deleted"))
	maps.DeleteFunc(want, func(row, _ string) bool { return strings.HasSuffix(row, " 50 60") })
	awaitRows()
}

func TestTheBinaryHasNoDatabaseDriver(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(harness.Binary(t))
	harness.Must(t, "read the binary", err)
	if modules := info.String(); !strings.Contains(modules, "wazero") || strings.Contains(modules, "jackc") {
		t.Errorf("the binary is built from:\n%s", modules)
	}
}
